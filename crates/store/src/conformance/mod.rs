//! The promises of the store contract as tests, for any store.
//!
//! Each promise is an async function that takes an empty store and panics if the store breaks it.
//! [`store_conformance!`](crate::store_conformance) and
//! [`transactional_conformance!`](crate::transactional_conformance) turn them all into tests. None
//! assumes that anything happens within a short time.
//!
//! [`Driver`] and [`samples`] serve a store's own tests too, and [`mod@bench`] times it.

pub mod bench;
mod driver;
mod macros;
mod reads;
pub mod samples;

pub mod attempts;
pub mod batches;
pub mod claims;
pub mod crowds;
pub mod dead_jobs;
pub mod extremes;
pub mod jobs;
pub mod lifetimes;
pub mod listings;
pub mod mail;
pub mod model;
pub mod notes;
pub mod presence;
pub mod races;
pub mod submissions;
pub mod topics;
pub mod transactions;
pub mod transfer;
pub mod users;
pub mod values;
pub mod waking;
pub mod writes;

pub use driver::{Driver, eventually, tick};
pub use macros::Fixture;
