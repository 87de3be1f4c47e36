//! The server through its public API and the wire. It is one test program, which links once.

mod authentication;
mod bad_input;
mod cluster;
mod connections;
mod durability;
mod endpoints;
mod failover;
mod handle;
mod harness;
mod jobs;
mod manual;
mod moving;
mod ordering;
mod overload;
mod races;
mod routes;
mod scenarios;
mod sessions;
mod situations;
mod starting;
mod stopping;
mod stored_data;
mod test_client;
mod topics;
mod transactions;
mod undelivered;
