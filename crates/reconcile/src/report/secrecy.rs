//! Which values stay out of a plan. It goes by names and shapes, and hides what is in doubt.

use serde_json::Value;

pub(super) const HIDDEN: &str = "(hidden)";

const WORDS: [&str; 14] = [
    "accesskey",
    "apikey",
    "authorization",
    "bearer",
    "cookie",
    "credential",
    "hmac",
    "passphrase",
    "passw",
    "privatekey",
    "secret",
    "sessionticket",
    "token",
    "userdata",
];

/// Where Envoy takes the content of a file.
const INLINE: [&str; 2] = ["inlinebytes", "inlinestring"];

fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

fn has_word(text: &str) -> bool {
    let letters = letters(text);
    WORDS.iter().any(|word| letters.contains(word))
}

/// Whether a field, flag, tag or header of this name may hold a secret. One that only points to a secret does not.
pub(super) fn is_secret_name(name: &str) -> bool {
    const POINTERS: [&str; 9] = [
        "file",
        "name",
        "path",
        "ref",
        "tlssecret",
        "opaquesecret",
        "pullsecrets",
        "secretconfig",
        "secretconfigs",
    ];
    has_word(name) && !POINTERS.iter().any(|end| letters(name).ends_with(end))
}

/// Whether the field `key` of `object` may hold one. `parent` is the key of `object` itself.
pub(super) fn is_secret_field(parent: &str, object: &Value, key: &str) -> bool {
    // Variables and headers keep their name beside their value.
    let is_called_so =
        |label: &&str| *label != key && object[label].as_str().is_some_and(is_secret_name);
    let is_value = |key: &str| key.contains("value") || key.ends_with("match");
    let key_letters = letters(key);
    is_secret_name(key)
        || (is_value(&key_letters) && ["name", "key"].iter().any(is_called_so))
        || (INLINE.contains(&&*key_letters) && parent != "body")
}

/// Whether the argument after this one may be a secret.
pub(super) fn announces_secret(argument: &Value) -> bool {
    argument
        .as_str()
        .is_some_and(|flag| flag.starts_with('-') && !flag.contains('=') && is_secret_name(flag))
}

/// A text as a plan may show it.
pub(super) fn shown(text: &str) -> String {
    if let Some((flag, value)) =
        text.split_once('=').filter(|(flag, _)| flag.starts_with("--") && !flag.contains(' '))
    {
        return format!(
            "{flag}={}",
            if is_secret_name(flag) { HIDDEN.into() } else { shown(value) }
        );
    }
    let has_login = text
        .split("://")
        .skip(1)
        .any(|rest| rest.split('/').next().is_some_and(|host| host.contains('@')));
    // A command line or a file that is kept as one text.
    let has_parts = text.contains(['=', '"', ' ', '\n']) || text.contains("://");
    match has_login
        || text.starts_with("Basic ")
        || (has_parts && (has_word(text) || INLINE.iter().any(|key| letters(text).contains(key))))
    {
        true => HIDDEN.into(),
        false => text.into(),
    }
}
