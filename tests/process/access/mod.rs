//! TLS, users and grants.

mod certificates;
mod clients;
mod folders;
mod grants;
mod matrix;
mod peers;
pub mod secured;
mod users;
