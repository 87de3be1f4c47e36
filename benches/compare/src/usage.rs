//! What processes use, from Linux's `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};

/// The unit of the times in `stat`, which Linux keeps at 100 a second whatever its own tick is.
const TICK: Duration = Duration::from_millis(10);

/// CPU time and memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// In the kernel too, and with that of children that have ended.
    pub cpu: Duration,
    /// Resident, with shared pages divided among the processes that share them.
    pub memory_kib: u64,
}

impl Usage {
    /// Of a process and all its descendants.
    pub fn of_tree(root: u32) -> Result<Self> {
        steadily(root, || read_tree(root, memory_kib))
    }

    /// The sum of both.
    pub fn plus(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, memory_kib: self.memory_kib + other.memory_kib }
    }
}

/// The CPU time of this process, exactly, and of all its descendants. It leaves out memory, which
/// is slow to read.
pub fn own_cpu() -> Result<Duration> {
    let pid = std::process::id();
    let read = || Some(read_children(pid, |_| Some(0))?.cpu + TICK * reaped_ticks(pid)?);
    Ok(steadily(pid, read)? + Duration::try_from(clock_gettime(ClockId::ProcessCPUTime))?)
}

/// A child that ends during a read is counted twice or not at all, which moves its parent's time.
fn steadily<T>(root: u32, read: impl Fn() -> Option<T>) -> Result<T> {
    for _ in 0..5 {
        let before = reaped_ticks(root);
        if let Some(usage) = read().filter(|_| reaped_ticks(root) == before) {
            return Ok(usage);
        }
    }
    read().with_context(|| format!("process {root} has ended"))
}

fn read_tree(pid: u32, memory: fn(u32) -> Option<u64>) -> Option<Usage> {
    // One that has ended, and has yet to be reaped, has time but no memory.
    let memory_kib = memory(pid).or_else(|| is_zombie(pid).then_some(0))?;
    let own = Usage { memory_kib, cpu: TICK * ticks(pid)?.iter().sum::<u32>() };
    Some(own.plus(read_children(pid, memory)?))
}

fn read_children(pid: u32, memory: fn(u32) -> Option<u64>) -> Option<Usage> {
    let mut usage = Usage::default();
    for thread in fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten() {
        let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace() {
            usage = usage.plus(read_tree(child.parse().ok()?, memory)?);
        }
    }
    Some(usage)
}

fn memory_kib(pid: u32) -> Option<u64> {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
    let memory = rollup.lines().find_map(|line| line.strip_prefix("Pss:"))?;
    memory.split_whitespace().next()?.parse().ok()
}

fn is_zombie(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|text| !text.contains("VmRSS:"))
}

fn reaped_ticks(pid: u32) -> Option<u32> {
    ticks(pid).map(|[_, _, user, kernel]| user + kernel)
}

/// Its own time in user code and in the kernel, and the same for the children that it has reaped.
fn ticks(pid: u32) -> Option<[u32; 4]> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The name before the parenthesis may have spaces.
    let fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
    fields.map(|field| field.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::Command;

    use matssocket_testkit::Process;

    use super::*;

    #[test]
    fn children_count_both_while_they_live_and_after_they_end() {
        // Spins until its own time in user code, field 14, is 20 ticks.
        let spin = "while read -r s </proc/self/stat; set -- $s; [ ${14} -lt 20 ]; do :; done";
        let script = format!("({spin}); ({spin}; echo ready; exec sleep 10); true");
        let shell = Process::spawn(Command::new("sh").args(["-c", &script]));
        shell.wait_for_line("ready");
        let usage = Usage::of_tree(shell.id()).unwrap();
        assert!(usage.cpu >= TICK * 40 && usage.memory_kib > 0, "{usage:?}");
        assert!(own_cpu().unwrap() >= usage.cpu);
    }
}
