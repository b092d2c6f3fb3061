//! The versions of Codex that can be installed. `cargo xtask offer` adds to their list.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::value::RawValue;

/// Oldest first.
static OFFERED: LazyLock<Vec<Offer>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../runtime/offered.json"))
        .expect("a test reads this list")
});

#[derive(Deserialize)]
pub(crate) struct Offer {
    pub(crate) version: &'static str,
    /// The names of the models that it knows.
    models: Vec<&'static str>,
    /// Its npm lock file.
    #[serde(borrow)]
    pub(super) lock: &'static RawValue,
}

impl Offer {
    pub(crate) fn all() -> &'static [Self] {
        &OFFERED
    }

    /// The newest one, if it knows `model` and the `running` one is on offer and does not.
    pub(crate) fn better_for(model: &str, running: &str) -> Option<&'static Self> {
        let (running, later) =
            OFFERED[OFFERED.iter().position(|it| it.version == running)?..].split_first()?;
        later.iter().rfind(|offer| offer.knows(model) && !running.knows(model))
    }

    /// Like Codex, this passes over a gateway's prefix and a suffix such as a date.
    fn knows(&self, model: &str) -> bool {
        let model = model.rsplit('/').next().unwrap_or(model);
        self.models.iter().any(|known| model.starts_with(known))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::Runtime;

    #[test]
    fn the_default_is_on_offer_with_the_hashes_of_its_lock_file() {
        let offer = Offer::all().iter().find(|offer| offer.version == Runtime::VERSION).unwrap();
        let [offered, pinned] = [offer.lock.get(), include_str!("../../runtime/package-lock.json")]
            .map(|lock| serde_json::from_str::<Value>(lock).unwrap());
        assert_eq!(offered, pinned);
    }

    #[test]
    fn only_a_model_that_a_later_version_knows_calls_for_that() {
        for (model, running, has_a_better) in [
            ("gpt-6.3-astra", "0.147.0", true),
            ("openai/gpt-6.3-astra-2026", "0.147.0", true),
            ("gpt-6.3-astra", "0.177.3", false),
            ("gpt-6.3-astra", "0.0.1", false),
            ("gpt-5.6-sol", "0.147.0", false),
            ("llama", "0.147.0", false),
        ] {
            assert_eq!(
                Offer::better_for(model, running).is_some(),
                has_a_better,
                "{model} {running}"
            );
        }
    }
}
