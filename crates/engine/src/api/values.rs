//! A session's values, as its handlers and their workers see them.

use std::collections::BTreeSet;

use bytes::Bytes;
use matssocket_protocol::{ByteString, DirectJson, FromJson, IntoJson, SessionId};
use matssocket_store::{Addressee, ValueChange, ValueOp};

use super::effects::{BLOB_KEY, value_bytes, value_key, within};
use super::{Context, SendError, Subject, Update};
use crate::core::Core;

/// These are about the session that the message came from, or that the job stems from. A read sees
/// its own writes, and those of the session's handlers that returned before it, committed or not. A
/// worker's read also sees those of the jobs that were ahead of it in order.
impl<T: Subject> Context<T> {
    /// The value of a key.
    pub async fn value<V: FromJson>(&self, key: &str) -> Result<Option<V>, SendError> {
        self.read(value_key(key)?).await?.map(decode_value).transpose()
    }

    /// Sets a value.
    pub async fn set_value(&self, key: &str, value: impl IntoJson) -> Result<(), SendError> {
        let value = value_bytes(&self.server().core, value.into_json()?)?;
        self.set(value_key(key)?, value).await
    }

    /// Replaces a value if the key is present, and says whether it is.
    pub async fn update_value(&self, key: &str, value: impl IntoJson) -> Result<bool, SendError> {
        let update = Update::value(self.own_session()?, key, value);
        let present = self.read(value_key(key)?).await?.is_some();
        if present {
            self.emit(update)?;
        }
        Ok(present)
    }

    /// Deletes a value.
    pub fn delete_value(&self, key: &str) -> Result<(), SendError> {
        self.emit(Update::delete(self.own_session()?, key))
    }

    /// The session's blob: bytes of the application's own, beside its values.
    pub async fn blob(&self) -> Result<Option<Bytes>, SendError> {
        self.read(BLOB_KEY).await
    }

    /// Sets the session's blob.
    pub async fn set_blob(&self, blob: impl Into<Bytes>) -> Result<(), SendError> {
        self.set(BLOB_KEY, within(blob.into(), self.server().limits().max_blob_bytes)?).await
    }

    fn own_session(&self) -> Result<&SessionId, SendError> {
        self.sender().map(|(session, _)| session).ok_or(SendError::UnknownSession)
    }

    /// The changes to this session's values that the store may not have yet, oldest first.
    fn uncommitted(&self, key: Option<&ByteString>) -> Result<Vec<ValueChange>, SendError> {
        let (session, user) = self.sender().ok_or(SendError::UnknownSession)?;
        let applies = |change: &&ValueChange| {
            key.is_none_or(|key| change.key == *key)
                && match &change.of {
                    Addressee::Session(of) => of == session,
                    Addressee::User(of) => of == user,
                }
        };
        let mut changes = Vec::new();
        if let Some(live) = self.server().core.session(session) {
            changes.extend(live.lock().uncommitted_values().filter(applies).cloned());
        }
        self.with_effects(|effects| {
            changes.extend(effects.values.iter().filter(applies).cloned())
        })?;
        Ok(changes)
    }

    /// The values in the store, which is the only place where earlier workers' writes show.
    async fn stored(&self, key: Option<&str>) -> Result<Vec<(ByteString, Bytes)>, SendError> {
        let (core, session) = (&self.server().core, self.own_session()?);
        if self.may_follow_a_job() {
            core.queue.flush().await.map_err(|_| SendError::Stopped)?;
        }
        read_values(core, session, key).await
    }

    async fn read(&self, key: ByteString) -> Result<Option<Bytes>, SendError> {
        let changes = self.uncommitted(Some(&key))?;
        let mut value = None;
        if changes.iter().all(|change| matches!(change.op, ValueOp::Update(_))) {
            value = self.stored(Some(&key)).await?.into_iter().next().map(|(_, value)| value);
        }
        Ok(changes.into_iter().fold(value, |value, change| match change.op {
            ValueOp::Set(new) => Some(new),
            ValueOp::Update(new) => value.and(Some(new)),
            ValueOp::Delete => None,
        }))
    }

    async fn set(&self, key: ByteString, value: Bytes) -> Result<(), SendError> {
        let (core, session) = (&self.server().core, self.own_session()?);
        let limit = core.limits().max_values;
        let admit = |keys: &mut BTreeSet<ByteString>| {
            keys.contains(&key) || (keys.len() < limit && keys.insert(key.clone()))
        };
        // The keys in memory may include deleted ones, so a refusal is checked with the store.
        let live = core.session(session);
        let admitted = live
            .as_ref()
            .and_then(|live| Some(admit(live.lock().extras.as_mut()?.value_keys.as_mut()?)));
        if admitted != Some(true) {
            let changes = self.uncommitted(None)?;
            let stored = self.stored(None).await?;
            let mut keys: BTreeSet<_> = stored.into_iter().map(|(key, _)| key).collect();
            for ValueChange { key, op, .. } in changes {
                match op {
                    ValueOp::Set(_) => _ = keys.insert(key),
                    ValueOp::Delete => _ = keys.remove(&key),
                    ValueOp::Update(_) => {}
                }
            }
            if !admit(&mut keys) {
                return Err(SendError::TooManyValues { limit });
            }
            if let Some(live) = live {
                live.lock().extras.get_or_insert_default().value_keys = Some(keys);
            }
        }
        let of = Addressee::Session(session.clone());
        self.with_effects(|effects| {
            effects.values.push(ValueChange { of, key, op: ValueOp::Set(value) })
        })
    }
}

pub(crate) async fn read_values(
    core: &Core,
    session: &SessionId,
    key: Option<&str>,
) -> Result<Vec<(ByteString, Bytes)>, SendError> {
    core.patiently(|| core.store.values(session, key)).await?.ok_or(SendError::UnknownSession)
}

pub(crate) fn decode_value<V: FromJson>(stored: Bytes) -> Result<V, SendError> {
    let text = String::from_utf8_lossy(&stored).into_owned();
    Ok(V::from_json(&DirectJson::parse(text)?)?)
}
