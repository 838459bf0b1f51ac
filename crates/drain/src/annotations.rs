use kube::api::ObjectMeta;
use orlop_reconcile::Problem;

/// Reads the settings in an object's annotations, and gathers what is wrong with them.
pub struct Annotations<'a> {
    meta: &'a ObjectMeta,
    problems: Vec<Problem>,
}

impl<'a> Annotations<'a> {
    /// Those of this object.
    pub fn of(meta: &'a ObjectMeta) -> Self {
        Self { meta, problems: Vec::new() }
    }

    /// A setting, unless it is absent or malformed. `parse` gets it trimmed and in lower case.
    ///
    /// `form` completes "Write …".
    pub fn read<T>(
        &mut self,
        key: &str,
        form: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let text = self.meta.annotations.as_ref()?.get(key)?;
        let value = parse(&text.trim().to_lowercase());
        if value.is_none() {
            self.refuse(key, format!("is {:?}. Write {form}.", format!("{text:.60}")));
        }
        value
    }

    /// Adds a problem with one of them.
    pub fn refuse(&mut self, key: &str, message: String) {
        self.problems.push(Problem::new(format!("metadata.annotations[{key}]"), message));
    }

    /// All that was found.
    pub fn into_problems(self) -> Vec<Problem> {
        self.problems
    }
}

/// The annotation among `keys` that has the value `value`, in any letter case.
pub(crate) fn find<'a>(meta: &ObjectMeta, keys: &[&'a str], value: &str) -> Option<&'a str> {
    let annotations = meta.annotations.as_ref()?;
    let has =
        |key: &&str| annotations.get(*key).is_some_and(|v| v.trim().eq_ignore_ascii_case(value));
    keys.iter().copied().find(has)
}

/// The annotation by which a Node or a pod asks to be left alone.
pub(crate) fn do_not_disrupt(meta: &ObjectMeta) -> Option<&'static str> {
    find(meta, &["orlop.dev/do-not-disrupt", "karpenter.sh/do-not-disrupt"], "true")
}
