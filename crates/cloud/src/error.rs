use std::fmt;
use std::time::Duration;

/// A failed call to a cloud, or settings with which none can be made.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    kind: ErrorKind,
    summary: String,
    code: String,
    detail: String,
    retry_after: Option<Duration>,
}

/// What a failure means for the next attempt.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The cloud asks us to slow down.
    Throttled,
    /// The cloud is unreachable or failing, or its answer made no sense.
    Unavailable,
    /// The credentials are missing, wrong or lack a permission.
    Denied,
    /// The settings or the request are wrong, or name something that does not exist.
    Invalid,
    /// A write was not made, as its resource is busy or has changed since it was read.
    Conflict,
    /// A write names an image that the cloud does not have.
    UnknownImage,
}

impl Error {
    /// `summary` goes into conditions, so it must be the same each time the failure is.
    pub fn new(kind: ErrorKind, summary: impl Into<String>) -> Self {
        Self {
            kind,
            summary: summary.into(),
            code: String::new(),
            detail: String::new(),
            retry_after: None,
        }
    }

    /// Adds the cloud's name for the failure.
    #[must_use]
    pub fn with_code(mut self, code: &str) -> Self {
        self.code = code.into();
        self
    }

    /// Adds the cloud's own words, which may vary and go only to the log.
    #[must_use]
    pub fn with_detail(mut self, detail: &str) -> Self {
        self.detail = detail.split_whitespace().collect::<Vec<_>>().join(" ");
        self.detail.truncate(self.detail.floor_char_boundary(500));
        self
    }

    /// Adds how long the cloud wants us to wait.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Option<Duration>) -> Self {
        self.retry_after = wait;
        self
    }

    /// Drops the cloud's own words if they have any of these, in any letter case.
    #[must_use]
    pub fn without_detail_on(mut self, words: &[&str]) -> Self {
        let said = self.detail.to_lowercase();
        if words.iter().any(|word| said.contains(word)) {
            self.detail.clear();
        }
        self
    }

    /// Its class.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cloud's name for the failure, such as `DependencyViolation`, or `""`.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// What failed, without the parts that vary.
    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// How long the cloud wants us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether it may pass by itself.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::Throttled | ErrorKind::Unavailable)
    }

    /// Whether further calls would only make matters worse.
    pub fn asks_to_wait(&self) -> bool {
        self.kind == ErrorKind::Throttled || self.retry_after.is_some()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.detail.as_str() {
            "" => f.write_str(&self.summary),
            detail => write!(f, "{} ({detail})", self.summary),
        }
    }
}

impl std::error::Error for Error {}
