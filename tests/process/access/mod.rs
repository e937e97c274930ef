//! TLS, users and grants.

mod certificates;
mod clients;
mod exposure;
mod folders;
mod grants;
mod key_formats;
mod matrix;
mod peers;
pub mod secured;
mod users;
