//! One YAML document, as kubectl reads it. serde's readers follow YAML 1.2, and know no lines.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, ScanError, Span};

use super::budget::{Budget, MAX_DEPTH, Size};
use super::scalar;

/// Each comment that touches a closing quote takes a further reading of its document. This bounds them for a file.
const MAX_REREAD_BYTES: usize = 4 << 20;

/// A line within the document, from 1, and what is wrong there.
pub(super) type Fault = (usize, String);

fn events(text: &str) -> impl Iterator<Item = Result<(Event<'_>, Span), ScanError>> {
    let mut options = Options::default();
    (options.strict_indentation, options.emit_comments) = (false, false);
    Parser::new_from_str_with_options(text, options)
}

/// Checks its syntax and its size. A `#` right after a value gets the space that YAML 1.2 demands.
pub(super) fn check(text: &mut String, budget: &mut Budget) -> Result<(), Fault> {
    let before = budget.used;
    loop {
        let Err(error) = measure(text, budget) else { return Ok(()) };
        // The parser looks ahead, and may meet its own limit before we meet ours.
        if error.info().to_string().contains("recursion limit") {
            _ = budget.spend(Size::default(), MAX_DEPTH + 1);
        }
        let at = text.char_indices().nth(error.marker().index()).filter(|(_, c)| *c == '#');
        budget.reread += at.map_or(0, |_| text.len());
        let Some((at, _)) =
            at.filter(|_| budget.reread <= MAX_REREAD_BYTES && budget.excess.is_none())
        else {
            return Err((error.marker().line(), error.info().to_string()));
        };
        text.insert(at, ' ');
        budget.used = before;
    }
}

fn measure(text: &str, budget: &mut Budget) -> Result<(), ScanError> {
    // Each open collection has its anchor, what was used before it, and how deep its content goes.
    let (mut open, mut anchors) = (Vec::<(usize, Size)>::new(), BTreeMap::new());
    for event in events(text) {
        let (event, span) = event?;
        let mut spend = |size, depth| {
            budget
                .spend(size, depth)
                .map(|()| budget.used)
                .map_err(|why| ScanError::new(span.start, why))
        };
        let (anchor, size) = match event {
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                let used = spend(Size { nodes: 1, bytes: 0, depth: 1 }, open.len())?;
                open.push((anchor, Size { depth: 0, ..used }));
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let ((anchor, start), used) =
                    (open.pop().unwrap_or_default(), spend(Size::default(), 0)?);
                let (nodes, bytes) = (used.nodes - start.nodes + 1, used.bytes - start.bytes);
                (anchor, Size { nodes, bytes, depth: start.depth + 1 })
            }
            Event::Scalar(text, _, anchor, _) => {
                let size = Size { nodes: 1, bytes: text.len(), depth: 0 };
                spend(size, open.len()).map(|_| (anchor, size))?
            }
            Event::Alias(anchor) => {
                let size = anchors.get(&anchor).copied().unwrap_or_default();
                spend(size, open.len()).map(|_| (0, size))?
            }
            _ => continue,
        };
        if anchor != 0 {
            // It is kept for its aliases, which is a second copy.
            spend(Size { depth: 0, ..size }, 0)?;
            anchors.insert(anchor, size);
        }
        open.last_mut()
            .into_iter()
            .for_each(|(_, parent)| parent.depth = parent.depth.max(size.depth));
    }
    Ok(())
}

/// Builds a document that has been [checked](check).
#[derive(Default)]
pub(super) struct Builder {
    anchors: BTreeMap<usize, Value>,
    /// Each key that is given again, of which the last counts, with its line.
    pub(super) repeats: Vec<(usize, String)>,
}

type Events<'a, 'text> = &'a mut dyn Iterator<Item = (Event<'text>, Span)>;

impl Builder {
    pub(super) fn build(&mut self, text: &str) -> Vec<Value> {
        let mut events = events(text).map_while(Result::ok);
        std::iter::from_fn(|| Some(self.next(&mut events)?.0)).collect()
    }

    /// With its line. `None` at the end of a collection.
    fn next(&mut self, events: Events<'_, '_>) -> Option<(Value, usize)> {
        loop {
            let (event, span) = events.next()?;
            let (value, anchor) = match event {
                Event::Scalar(text, style, anchor, tag) => {
                    let is_text = tag.map_or(style != ScalarStyle::Plain, |tag| {
                        !matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null"))
                    });
                    (if is_text { text.into() } else { scalar::resolve(&text) }, anchor)
                }
                Event::Alias(anchor) => (self.anchors.get(&anchor).cloned().unwrap_or_default(), 0),
                Event::SequenceStart(_, anchor, _) => {
                    (std::iter::from_fn(|| Some(self.next(events)?.0)).collect(), anchor)
                }
                Event::MappingStart(_, anchor, _) => (self.mapping(events).into(), anchor),
                Event::SequenceEnd | Event::MappingEnd => return None,
                _ => continue,
            };
            self.anchors.extend((anchor != 0).then(|| (anchor, value.clone())));
            return Some((value, span.start.line()));
        }
    }

    fn mapping(&mut self, events: Events<'_, '_>) -> Map<String, Value> {
        let (mut fields, mut has_merged) = (Map::new(), false);
        while let Some((key, line)) = self.next(events) {
            let key = key.as_str().map_or_else(|| key.to_string(), String::from);
            match (self.next(events).map(|(value, _)| value).unwrap_or_default(), key == "<<") {
                (Value::Object(merged), true) => fields.extend(merged),
                (Value::Array(all), true) => {
                    fields
                        .extend(all.iter().rev().filter_map(Value::as_object).flat_map(Map::clone));
                }
                (value, _) => {
                    if fields.insert(key.clone(), value).is_some() && !has_merged {
                        self.repeats.push((line, key.clone()));
                    }
                }
            }
            has_merged |= key == "<<";
        }
        fields
    }
}

/// Sets the line of each of these paths that the document has. A path has a dot before each key and index.
pub(super) fn locate(text: &str, paths: &mut BTreeMap<String, Option<usize>>) {
    // Each open collection has the length of its path, whether it is a mapping, and how many nodes it has had.
    let (mut open, mut path) = (Vec::<(usize, bool, usize)>::new(), String::new());
    for (event, span) in events(text).map_while(Result::ok) {
        let (key, opens) = match &event {
            Event::Scalar(text, ..) => (&**text, None),
            Event::Alias(_) => ("", None),
            Event::SequenceStart(..) => ("", Some(false)),
            Event::MappingStart(..) => ("", Some(true)),
            Event::SequenceEnd | Event::MappingEnd => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        if let Some((length, is_mapping, nodes)) = open.last_mut() {
            if !*is_mapping || *nodes % 2 == 0 {
                path.truncate(*length);
                path += &if *is_mapping { format!(".{key}") } else { format!(".{nodes}") };
            }
            *nodes += 1;
        }
        if let Some(line) = paths.get_mut(&path) {
            line.get_or_insert(span.start.line());
        }
        open.extend(opens.map(|is_mapping| (path.len(), is_mapping, 0)));
    }
}
