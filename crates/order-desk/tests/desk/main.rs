//! The desk as its customers' tabs see it, on both stores, with no sockets.

mod orders;
mod page;
mod rig;
