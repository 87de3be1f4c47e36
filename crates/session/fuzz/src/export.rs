//! Any bytes as an export file. They are refused, or else make a store whose own export can be
//! imported again, with nothing missing.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use matssocket_store::MemoryStore;
use matssocket_store::archive::{TransferError, export, import};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

fuzz_target!(|file: &[u8]| RUNTIME.block_on(check(file)));

async fn check(file: &[u8]) {
    let store = MemoryStore::new();
    let imported = match import(&store, file).await {
        Ok(totals) => totals,
        Err(TransferError::Invalid { .. }) => return,
        Err(error) => panic!("the error names no line: {error}"),
    };
    let mut file = Vec::new();
    let mut exported = export(&store, &mut file).await.unwrap();
    assert_eq!(import(&MemoryStore::new(), &file[..]).await.unwrap(), exported);
    // An export always has counters, and an import need not.
    exported.records = imported.records;
    assert_eq!(exported, imported);
}
