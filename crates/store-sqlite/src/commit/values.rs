//! What effects need to have looked up, and the values and idempotency keys that they write.

use std::collections::BTreeSet;

use matssocket_protocol::{ByteString, SessionId};
use matssocket_session::{decode_stored, encode_stored};
use matssocket_store::plan::{self, Findings, Sorted, ValueWrite};
use matssocket_store::{Effects, ValueOp};

use super::Attempt;
use crate::clock;
use crate::link::Link;
use crate::statement::{Statement, row};

static SESSIONS_OF_USERS: Statement = Statement::new(
    "SELECT column1, id FROM {rows} CROSS JOIN matssocket_sessions WHERE user_id = column1",
);

static VALUE_KEYS: Statement = Statement::new(
    "SELECT column1, key FROM {rows} CROSS JOIN matssocket_sessions s
    CROSS JOIN matssocket_values v WHERE s.id = column1 AND v.slot = s.slot",
);

static USED_KEYS: Statement = Statement::new(
    "SELECT key, applied FROM {rows} CROSS JOIN matssocket_keys
    WHERE key = column1 AND used_at > column2",
);

pub(crate) static USE_KEYS: Statement = Statement::new(
    "INSERT OR REPLACE INTO matssocket_keys SELECT * FROM {rows} WHERE column1 NOT NULL",
);

/// Like the next two, it skips a session that had expired at the time in the last column.
static SET: Statement = Statement::changing_every_row(
    "INSERT OR REPLACE INTO matssocket_values SELECT slot, column2, column3
    FROM {rows} CROSS JOIN matssocket_sessions
    WHERE id = column1 AND (+owner NOT NULL OR +expires_at > column4)",
);

static UPDATE: Statement = Statement::new(
    "INSERT OR REPLACE INTO matssocket_values SELECT s.slot, column2, column3
    FROM {rows} CROSS JOIN matssocket_sessions s CROSS JOIN matssocket_values v
    WHERE s.id = column1 AND (+owner NOT NULL OR +expires_at > column4)
        AND v.slot = s.slot AND key = column2",
);

static DELETE: Statement = Statement::new(
    "DELETE FROM matssocket_values WHERE rowid IN (
        SELECT v.rowid FROM {rows} CROSS JOIN matssocket_sessions s CROSS JOIN matssocket_values v
        WHERE s.id = column1 AND (+owner NOT NULL OR +expires_at > column3)
            AND v.slot = s.slot AND key = column2)",
);

impl Attempt<'_> {
    pub(super) async fn find(&mut self, enlisted: &[Effects]) -> sqlx::Result<Findings> {
        let batch = self.batch;
        let users = plan::addressed_users(plan::effects_of(batch).chain(enlisted));
        let mut findings = find_sessions_of(self.link, users).await?;
        if batch.submissions.is_empty() {
            return Ok(findings);
        }

        let counted = findings.counted_sessions(batch);
        let keys: Vec<(String, String)> =
            self.link.read(&VALUE_KEYS, counted.iter().map(|id| row![id.as_str()])).await?;
        for (session, key) in keys {
            findings.value_keys.entry(session.into()).or_default().insert(key.into());
        }
        let cutoff = clock::cutoff(self.now, batch.node.policy.key_lifetime);
        let wanted =
            plan::idempotency_keys(batch).into_iter().map(|key| row![key.as_str(), cutoff]);
        let used: Vec<(String, Vec<u8>)> = self.link.read(&USED_KEYS, wanted).await?;
        // A key whose result is damaged has still been used, and matches no request.
        let used = used
            .into_iter()
            .map(|(key, applied)| (key.into(), decode_stored(&applied).unwrap_or_default()));
        findings.used_keys = used.collect();
        findings.roles = self.known.roster.roles_of(batch.node.key).cloned().collect();
        Ok(findings)
    }

    pub(super) fn store_values_and_keys(&mut self, sorted: &Sorted<'_>) {
        write_values(self.link, &sorted.values, self.now);
        self.news.perishables += sorted.keys.len();
        let keys = sorted
            .keys
            .iter()
            .map(|(key, applied)| row![key.as_str(), self.now, encode_stored(applied)]);
        self.link.write(&USE_KEYS, keys);
    }
}

pub(crate) async fn find_sessions_of(
    link: &mut Link,
    users: BTreeSet<&ByteString>,
) -> sqlx::Result<Findings> {
    let found: Vec<(String, String)> =
        link.read(&SESSIONS_OF_USERS, users.iter().map(|user| row![user.as_str()])).await?;
    let mut findings = Findings::default();
    for (user, session) in found {
        findings.sessions_of_users.entry(user.into()).or_default().insert(SessionId::from(session));
    }
    Ok(findings)
}

pub(crate) fn write_values(link: &mut Link, writes: &[ValueWrite<'_>], now: u64) {
    let (mut sets, mut updates, mut deletions) = (Vec::new(), Vec::new(), Vec::new());
    for ValueWrite { session, key, op } in writes {
        let (session, key) = (session.as_str(), key.as_str());
        match op {
            ValueOp::Set(value) => sets.push(row![session, key, value.to_vec(), now]),
            ValueOp::Update(value) => updates.push(row![session, key, value.to_vec(), now]),
            ValueOp::Delete => deletions.push(row![session, key, now]),
        }
    }
    link.write(&SET, sets);
    link.write(&UPDATE, updates);
    link.write(&DELETE, deletions);
}
