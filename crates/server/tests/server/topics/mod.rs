//! Subscriptions, history and presence.

mod crowds;
mod one_node;
mod presence;
mod replay;
mod two_nodes;
