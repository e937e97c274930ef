//! TLS, users and grants.

mod certificates;
mod clients;
mod ends;
mod exposure;
mod folders;
mod grants;
mod groups;
mod guests;
mod key_formats;
mod matrix;
mod peers;
pub mod secured;
mod transactions;
mod users;
