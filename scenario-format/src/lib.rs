//! Reads and validates a scenario, and resolves it into a [`Guest`] to build, a [`script::Script`] to
//! play and the [`Check`]s to judge. `docs/scenarios.md` describes the format.

mod births;
mod checks;
mod document;
mod draft;
mod error;
mod exec;
mod fields;
mod filters;
mod folder;
mod guest;
mod kernel;
mod keyboard;
pub mod launch;
mod layer;
pub mod limits;
mod machine;
mod mask;
mod on_disk;
mod passphrases;
mod phrase;
mod pools;
mod scenario;
pub mod script;
mod secrets;
mod seeded;
mod steps;
mod template;
mod tls;
mod twin;
mod twin_script;

pub use checks::{Allowance, Check, Condition, Expectation, View};
pub use document::{Document, Value};
pub use error::Error;
pub use exec::copy_paths;
pub use folder::{FileKind, GuestFile, built_in_names};
pub use guest::{Guest, Init};
pub use kernel::Kernel;
pub use layer::Layer;
pub use machine::{CpuModel, DiskModel, Machine, MachineChanges, NicModel};
pub use mask::{Masker, mask_bytes, mask_secrets};
pub use scenario::{Options, Scenario};
pub use twin::make_up_twin;
pub use twin_script::TwinScript;

/// A JSON Schema for editors. It covers only keys and their types; [`Scenario::load`] checks the rest.
pub const JSON_SCHEMA: &str = include_str!("../scenario.schema.json");

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    #[test]
    fn the_schema_has_exactly_the_keys_that_are_read() {
        let schema: Value = serde_json::from_str(JSON_SCHEMA).unwrap();
        let assert_keys = |pointer: &str, keys: &[&str]| {
            let known = schema.pointer(pointer).unwrap()["properties"]
                .as_object()
                .unwrap();
            let known = BTreeSet::from_iter(known.keys().map(String::as_str));
            assert_eq!(known, keys.iter().copied().collect(), "{pointer}");
        };
        assert_keys("", scenario::KEYS);
        assert_keys("/properties/pools", pools::KEYS);
        assert_keys("/properties/guest", guest::KEYS);
        assert_keys(
            "/properties/secrets/additionalProperties/anyOf/1",
            secrets::KEYS,
        );
        assert_keys("/definitions/birth/anyOf/1", births::KEYS_IN_EXEC);
        assert_keys("/definitions/twin/anyOf/1", secrets::TWIN_KEYS);
        assert_keys("/definitions/tls/anyOf/2", tls::KEYS);
        assert_keys("/properties/checks/items", checks::KEYS);
        let layers = Value::from_iter(Layer::ALL.iter().map(|it| it.name()));
        assert_eq!(schema["definitions"]["layer"]["enum"], layers);
        assert_keys("/definitions/allow/items", checks::ALLOWANCE_KEYS);
        for (index, (action, keys)) in steps::ACTIONS.iter().enumerate() {
            let keys = [keys, &[*action, "timeout"][..]].concat();
            assert_keys(&format!("/properties/steps/items/oneOf/{index}"), &keys);
        }
    }
}
