//! An API that holds one Lease in memory, for tests in which no network may add delay.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{Method, StatusCode};
use kube::Client;
use serde_json::{Value, json};

use crate::lock;

/// The Lease, which all its connections share.
#[derive(Clone, Default)]
pub struct FakeLease(Arc<Mutex<Value>>);

/// One replica's way to the Lease.
#[derive(Clone, Default)]
pub struct Connection(Arc<Mutex<Traffic>>);

#[derive(Default)]
struct Traffic {
    reads: usize,
    cut: bool,
}

impl FakeLease {
    /// A client for one replica.
    pub fn connect(&self) -> (Client, Connection) {
        let (lease, connection) = (self.clone(), Connection::default());
        let traffic = connection.0.clone();
        let handle = move |method: Method, body: Bytes| async move {
            if lock(&traffic).cut {
                std::future::pending::<()>().await;
            }
            lock(&traffic).reads += usize::from(method == Method::GET);
            let (status, reply) = lease.answer(&method, &body);
            (status, reply.to_string())
        };
        (Client::new(Router::<()>::new().fallback(handle), "default"), connection)
    }

    /// Who holds it, or `""`.
    pub fn holder(&self) -> String {
        lock(&self.0)["spec"]["holderIdentity"].as_str().unwrap_or_default().into()
    }

    /// Stores a claim as another replica would, whatever was there.
    pub fn claim(&self, holder: &str, seconds: u32) {
        let now = k8s_openapi::jiff::Timestamp::now();
        let spec = json!({
            "holderIdentity": holder,
            "leaseDurationSeconds": seconds,
            "renewTime": format!("{now:.6}"),
        });
        store(&mut lock(&self.0), json!({ "metadata": {}, "spec": spec }));
    }

    fn answer(&self, method: &Method, body: &[u8]) -> (StatusCode, Value) {
        let mut stored = lock(&self.0);
        if method != Method::GET {
            let sent: Value = serde_json::from_slice(body).unwrap_or_default();
            if sent["metadata"]["resourceVersion"].as_str() != version(&stored) {
                return failure(StatusCode::CONFLICT, "Conflict");
            }
            store(&mut stored, sent);
        }
        match &*stored {
            Value::Null => failure(StatusCode::NOT_FOUND, "NotFound"),
            lease => (StatusCode::OK, lease.clone()),
        }
    }
}

impl Connection {
    /// How often the replica has read the Lease.
    pub fn reads(&self) -> usize {
        lock(&self.0).reads
    }

    /// From now on, no request gets an answer.
    pub fn cut(&self) {
        lock(&self.0).cut = true;
    }
}

fn version(lease: &Value) -> Option<&str> {
    lease["metadata"]["resourceVersion"].as_str()
}

fn store(stored: &mut Value, mut lease: Value) {
    lease["metadata"]["resourceVersion"] = json!(fastrand::u64(..).to_string());
    *stored = lease;
}

fn failure(code: StatusCode, reason: &str) -> (StatusCode, Value) {
    let status = json!({ "status": "Failure", "code": code.as_u16(), "reason": reason });
    (code, status)
}
