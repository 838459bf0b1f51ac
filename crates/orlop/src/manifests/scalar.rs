//! What an unquoted YAML scalar means to kubectl, which reads YAML 1.1.

use serde_json::{Value, json};

pub(super) fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            true.into()
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            false.into()
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Value> {
    let plain = text
        .starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
        .then(|| text.replace('_', ""))?;
    let (sign, digits) = plain.split_at(plain.starts_with(['+', '-']).into());
    let bases = [("0x", 16), ("0X", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)];
    let (digits, base) =
        bases.iter().find_map(|(prefix, base)| Some((digits.strip_prefix(prefix)?, *base)))?;
    let integer =
        i64::from_str_radix(&format!("{sign}0{digits}"), base).ok().filter(|_| !digits.is_empty());
    // One that is too large, such as a Git hash with an e in it, stays text.
    integer
        .map(Value::from)
        .or_else(|| plain.parse().ok().filter(|n: &f64| n.is_finite()).map(float))
}

/// A whole number reaches the API server as an integer.
pub(super) fn float(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 9e18 { json!(number as i64) } else { json!(number) }
}
