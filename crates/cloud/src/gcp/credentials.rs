use std::fmt;
use std::path::Path;

use google_cloud_auth::credentials::{
    Builder, CacheableResource, Credentials, CredentialsProvider, EntityTag,
};
use google_cloud_auth::errors::CredentialsError;
use http::{Extensions, HeaderMap, HeaderValue, header};
use tokio::sync::Mutex;

use crate::Error;
use crate::access::{TokenFile, invalid};

/// A user's login is granted this scope, and a refresh may name no other. IAM limits us, not the scope.
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// The token in `token_file`, or else application default credentials.
pub(super) fn load(token_file: Option<&Path>) -> Result<Credentials, Error> {
    if let Some(path) = token_file {
        return Ok(TokenFile(path.into()).into());
    }
    // The SDK's own message may quote the file, which holds a key.
    Rebuilding::wrap(|| Builder::default().with_scopes([SCOPE]).build().ok()).ok_or_else(|| {
        invalid(
            "Google's application default credentials are unreadable or malformed; check the file \
             that GOOGLE_APPLICATION_CREDENTIALS names",
        )
    })
}

/// The SDK's credentials keep a refusal of their token source for ever, so these are then built anew.
struct Rebuilding<F> {
    build: F,
    /// `None` after such a refusal.
    current: Mutex<Option<Credentials>>,
}

impl<F: Fn() -> Option<Credentials> + Send + Sync + 'static> Rebuilding<F> {
    fn wrap(build: F) -> Option<Credentials> {
        Some(Self { current: Mutex::new(Some(build()?)), build }.into())
    }

    async fn current(&self) -> Option<Credentials> {
        let mut current = self.current.lock().await;
        *current = current.take().or_else(&self.build);
        current.clone()
    }
}

impl<F: Fn() -> Option<Credentials> + Send + Sync + 'static> CredentialsProvider for Rebuilding<F> {
    async fn headers(
        &self,
        extensions: Extensions,
    ) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let unreadable =
            || CredentialsError::from_msg(false, "the credentials can no longer be read");
        let headers = self.current().await.ok_or_else(unreadable)?.headers(extensions).await;
        if headers.as_ref().is_err_and(|error| !error.is_transient()) {
            *self.current.lock().await = None;
        }
        headers
    }

    async fn universe_domain(&self) -> Option<String> {
        self.current().await?.universe_domain().await
    }
}

impl<F> fmt::Debug for Rebuilding<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rebuilding").finish_non_exhaustive()
    }
}

impl CredentialsProvider for TokenFile {
    async fn headers(
        &self,
        _: Extensions,
    ) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let token =
            self.read().await.map_err(|error| CredentialsError::from_source(false, error))?;
        let mut value = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|error| CredentialsError::from_source(false, error))?;
        value.set_sensitive(true);
        let data = HeaderMap::from_iter([(header::AUTHORIZATION, value)]);
        Ok(CacheableResource::New { entity_tag: EntityTag::new(), data })
    }

    async fn universe_domain(&self) -> Option<String> {
        None
    }
}

#[cfg(test)]
mod tests {
    use google_cloud_auth::credentials::user_account;
    use orlop_testkit::clouds::{Fault, Gcp, Reply, TestCloud};
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_token_source_that_has_refused_is_asked_again() -> orlop_testkit::Result<()> {
        let (cloud, _installs_tls) = (Gcp::start().await?, orlop_testkit::http_client()?);
        let login = json!({
            "type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c",
            "token_uri": cloud.server().url() + "/token",
        });
        let answer =
            |status, body| cloud.server().fail(|_| true, Fault::Reply(Reply::new(status, body)));
        answer(403, json!({}));
        let credentials =
            Rebuilding::wrap(move || user_account::Builder::new(login.clone()).build().ok())
                .unwrap();
        assert!(
            credentials.headers(Extensions::new()).await.is_err_and(|error| !error.is_transient())
        );

        cloud.server().recover().await?;
        answer(200, json!({ "access_token": "t", "token_type": "Bearer", "expires_in": 3600 }));
        credentials.headers(Extensions::new()).await?;
        Ok(())
    }
}
