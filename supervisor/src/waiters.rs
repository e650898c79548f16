//! Lets tasks wait for a row's final value.

use std::collections::HashMap;
use std::hash::Hash;

use parking_lot::Mutex;
use tokio::sync::watch;

/// Subscribe on the store's thread, having seen that the row is still open, and no value can be missed.
pub struct Waiters<K, V>(Mutex<HashMap<K, watch::Sender<Option<V>>>>);

pub struct Pending<V>(watch::Receiver<Option<V>>);

impl<K, V> Default for Waiters<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Waiters<K, V> {
    pub fn subscribe(&self, key: K) -> Pending<V> {
        Pending(self.0.lock().entry(key).or_default().subscribe())
    }

    pub fn publish(&self, key: &K, value: &V) {
        if let Some(waiters) = self.0.lock().remove(key) {
            waiters.send_replace(Some(value.clone()));
        }
    }
}

impl<V: Clone> Pending<V> {
    pub fn ready(value: V) -> Self {
        Self(watch::channel(Some(value)).1)
    }

    pub async fn get(mut self) -> V {
        let value = self.0.wait_for(Option::is_some).await.ok().and_then(|value| value.clone());
        match value {
            Some(value) => value,
            // The sender goes without a value only when the process is ending.
            None => std::future::pending().await,
        }
    }
}
