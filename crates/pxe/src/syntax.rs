//! The only ways from users' text into dnsmasq's configuration or an iPXE script. Each matches the
//! whole text, and rejects what it does not know.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

pub(crate) const FILE_RULE: &str = "is neither a relative path nor an http:// or https:// URL. Use letters, digits and ._/+~- with no .. in it.";
pub(crate) const CMDLINE_RULE: &str = "is not safe in an iPXE script. Use up to 1024 printable ASCII characters, with no $ or \\, and no word \
     that is ;, && or || or starts with #.";

/// A unicast hardware address.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Mac([u8; 6]);

impl Mac {
    /// From pairs of digits with colons or hyphens, fours with dots, or all twelve in one. An error ends a sentence.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let digits = [(':', 2), ('-', 2), ('.', 4), (':', 12)].into_iter().find_map(
            |(separator, length)| {
                let groups = text.trim().split(separator);
                groups.clone().all(|group| group.len() == length).then(|| String::from_iter(groups))
            },
        );
        let digits = digits
            .filter(|all| all.len() == 12 && all.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let number = digits.and_then(|digits| u64::from_str_radix(&digits, 16).ok());
        let [_, _, bytes @ ..] = number
            .ok_or("is not a MAC address. Give one such as 52:54:00:12:34:56, 52-54-00-12-34-56, 5254.0012.3456 or 525400123456.")?
            .to_be_bytes();
        let is_unicast = bytes != [0; 6] && bytes[0] & 1 == 0;
        is_unicast
            .then_some(Self(bytes))
            .ok_or("is a multicast address or all zeros, which no card has. Correct it.")
    }

    pub(crate) fn joined(self, separator: &str) -> String {
        self.0.map(|byte| format!("{byte:02x}")).join(separator)
    }
}

pub(crate) fn is_interface(text: &str) -> bool {
    (1..=15).contains(&text.len())
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && has_only(text, "_.-")
}

pub(crate) fn is_file(text: &str) -> bool {
    let (rest, punctuation) = after_scheme(text).map_or((text, "._/+~-"), |rest| (rest, "._/+~-:"));
    (1..=255).contains(&rest.len())
        && has_only(rest, punctuation)
        && rest.split('/').all(|segment| !segment.is_empty() && segment != "..")
}

/// The rest of a URL. `None` for a path.
pub(crate) fn after_scheme(text: &str) -> Option<&str> {
    text.strip_prefix("http://").or(text.strip_prefix("https://"))
}

pub(crate) fn is_cmdline(text: &str) -> bool {
    text.len() <= 1024
        && text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"$\\".contains(&byte))
        && text.split(' ').all(|word| ![";", "&&", "||"].contains(&word) && !word.starts_with('#'))
}

/// Whether a machine can have this address.
pub(crate) fn is_host(subnet: Ipv4Net, address: Ipv4Addr) -> bool {
    subnet.contains(&address) && ![subnet.network(), subnet.broadcast()].contains(&address)
}

fn has_only(text: &str, punctuation: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}
