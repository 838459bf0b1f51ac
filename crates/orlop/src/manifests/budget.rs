//! Counts a file's values before any is built, so that one past a limit costs no memory.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

pub(super) const MAX_DEPTH: usize = 100;
const MAX_NODES: usize = 2_000_000;
const MAX_TEXT_MIB: usize = 64;

/// The size of a value, with its aliases expanded.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub(super) nodes: usize,
    pub(super) bytes: usize,
    pub(super) depth: usize,
}

/// What a file has used so far.
#[derive(Default)]
pub(super) struct Budget {
    pub(super) used: Size,
    /// In bytes.
    pub(super) reread: usize,
    /// The limit that it has passed.
    pub(super) excess: Option<String>,
}

impl Budget {
    /// Takes in a value that lies `depth` deep.
    pub(super) fn spend(&mut self, size: Size, depth: usize) -> Result<(), String> {
        self.used.nodes += size.nodes;
        self.used.bytes += size.bytes;
        let excess = if depth + size.depth > MAX_DEPTH {
            format!("it is nested more than {MAX_DEPTH} deep")
        } else if self.used.nodes > MAX_NODES {
            format!(
                "it has more than {MAX_NODES} keys and values, counting what aliases stand for; split it"
            )
        } else if self.used.bytes > MAX_TEXT_MIB << 20 {
            format!("its aliases stand for more than {MAX_TEXT_MIB} MiB of text; split it")
        } else {
            return Ok(());
        };
        Err(self.excess.insert(excess).clone())
    }
}

/// Counts a JSON value at some depth.
pub(super) struct Count<'a>(pub(super) &'a mut Budget, pub(super) usize);

impl Count<'_> {
    fn one<E: Error>(&mut self, depth: usize) -> Result<(), E> {
        self.0.spend(Size { nodes: 1, bytes: 0, depth }, self.1).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for Count<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($($type:ty)?)),*) => {
        $(fn $visit<E: Error>(mut self, $(_: $type)?) -> Result<(), E> { self.one(0) })*
    };
}

impl<'de> Visitor<'de> for Count<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.one(1)?;
        while items.next_element_seed(Count(self.0, self.1 + 1))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        self.one(1)?;
        while fields.next_key_seed(Count(self.0, self.1 + 1))?.is_some() {
            fields.next_value_seed(Count(self.0, self.1 + 1))?;
        }
        Ok(())
    }
}
