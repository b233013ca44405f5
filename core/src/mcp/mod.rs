//! The Model Context Protocol, in five revisions, over JSON lines and Streamable HTTP.

mod call;
mod connection;
mod framing;
mod http;
mod http_sessions;
mod message;
mod methods;
mod page;
mod server;
mod session;
mod version;

pub use self::{message::Served, server::Server};
