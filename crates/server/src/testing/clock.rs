//! Wall time for tests on paused time.

use std::time::SystemTime;

use matssocket_engine::setup::Environment;
use tokio::time::Instant;

/// Wall time that starts at the system's and then follows tokio's clock, so that credentials and
/// pushes expire on paused time too. Give it to [`Builder::environment`](crate::Builder::environment).
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    began: Instant,
    origin: u64,
}

impl Clock {
    /// Starts now. Nodes of one cluster should share copies of one.
    pub fn start() -> Self {
        let origin = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        Self { began: Instant::now(), origin }
    }
}

impl Environment for Clock {
    fn now(&self) -> u64 {
        self.origin + self.began.elapsed().as_millis() as u64
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        rand::fill(bytes);
    }
}
