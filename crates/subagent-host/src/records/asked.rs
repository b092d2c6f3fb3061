//! `request.json`: what was asked of a run, stored so that a reply can ask exactly that again.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use subagent_core::Sandbox;

use super::masks::{self, MASK, Mask};
use crate::kinds::Overrides;
use crate::options::Options;
use crate::rights::Rights;
use crate::secrets::Secrets;
use crate::setup::Setup;

/// What was asked of a run.
#[derive(Serialize, Deserialize)]
pub(super) struct Asked {
    pub(super) task: Vec<String>,
    /// A [`Setup`]. It is read only when needed, so that it cannot hide the task.
    pub(super) setup: Value,
    /// The [`Setup`] of the provider that may take over.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    fallback: Value,
    variables: Vec<Variable>,
    /// The secrets that were taken out of both set-ups. A record from before these were kept has none.
    masks: Option<Vec<Mask>>,
}

/// A variable that was given to the agent.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Variable {
    name: String,
    /// Whether the host had another value for it, which a reply must not take for the right one.
    replaced_the_hosts: bool,
}

impl Asked {
    pub(super) fn new(
        task: &[String],
        setup: &Setup,
        fallback: Option<&Setup>,
        secrets: &Secrets,
    ) -> Self {
        let variables = setup.overrides.env.iter().map(|(name, value)| Variable {
            name: name.clone(),
            replaced_the_hosts: std::env::var_os(name).is_some_and(|hosts| hosts != *value),
        });
        let stored = |setup: &Setup| serde_json::to_value(setup.clone().without_inputs()).ok();
        let mut setups = json!({"setup": stored(setup), "fallback": fallback.and_then(stored)});
        let masks = masks::mask(&mut setups, secrets);
        Self {
            task: task.iter().map(|block| secrets.hide(block)).collect(),
            setup: setups["setup"].take(),
            fallback: setups["fallback"].take(),
            variables: variables.collect(),
            masks: Some(masks),
        }
    }

    /// `given` over the stored options, whose commands are exact, or why they cannot be had.
    pub(super) fn options_for_a_check(
        mut self,
        given: Options,
        known: &Secrets,
    ) -> Result<Options, String> {
        let (mut stored, given_keys) = (self.setup["options"].take(), json!(given));
        let keys =
            ["check", "setup", "protect"].into_iter().filter(|key| given_keys[key].is_null());
        let places: Vec<_> = keys.map(|key| format!("/setup/options/{key}")).collect();
        if let Some(options) = stored.as_object_mut() {
            options.remove("outputSchema");
        }
        let mut setups = json!({"setup": {"options": stored}});
        match self.masks {
            Some(mut masks) => {
                masks.retain(|mask| places.iter().any(|place| mask.pointer.starts_with(place)));
                if let Some(left) = masks::unmask(&mut setups, &masks, known).first() {
                    let name = left.variable.as_deref().unwrap_or("a credential");
                    return Err(format!(
                        "its commands hold the value that {name} had; set that, or give them again"
                    ));
                }
            }
            None if places
                .iter()
                .filter_map(|at| setups.pointer(at))
                .any(|it| it.to_string().contains(MASK)) =>
            {
                return Err("a part of its commands was masked; give them again".to_owned());
            }
            None => {}
        }
        Ok(given.over(&parse(setups["setup"].take())?.options))
    }

    /// The exact set-up that `provider` had, or why it cannot be had. `sandbox` is that of the
    /// result. Values come from `given`, from `known` and from this process.
    pub(super) fn replay(
        self,
        provider: &str,
        sandbox: Option<Sandbox>,
        given: &Overrides,
        known: &Secrets,
    ) -> Result<Setup, String> {
        let env = &given.env[..];
        let is_first = self.setup["provider"] == provider;
        let env = if is_first { values_of(self.variables, env)? } else { env.to_vec() };
        let mut setup = match self.masks {
            Some(mut masks) => {
                let key = if is_first { "setup" } else { "fallback" };
                masks.retain(|mask| mask.pointer.starts_with(&format!("/{key}/")));
                // A reply has neither the label nor the patch of the run.
                masks.retain(|mask| {
                    ![format!("/{key}/label"), format!("/{key}/patch")].contains(&mask.pointer)
                });
                let mut setups = json!({"setup": self.setup, "fallback": self.fallback});
                drop_settings_that_are_given(&mut setups, &mut masks, given.arguments());
                put_back(&mut setups, &masks, &env, known)?;
                parse(setups[key].take())?
            }
            None => from_before_masks(self.setup, provider, sandbox)?,
        };
        setup.overrides.env = env;
        Ok(setup)
    }
}

/// `given`, and this process's value for each of `variables` that it lacks.
fn values_of(
    variables: Vec<Variable>,
    given: &[(String, OsString)],
) -> Result<Vec<(String, OsString)>, String> {
    let (mut env, mut missing) = (given.to_vec(), Vec::new());
    for variable in variables {
        if env.iter().any(|(name, _)| *name == variable.name) {
            continue;
        }
        match std::env::var_os(&variable.name).filter(|_| !variable.replaced_the_hosts) {
            Some(value) => env.push((variable.name, value)),
            None => missing.push(variable.name),
        }
    }
    if missing.is_empty() {
        Ok(env)
    } else {
        Err(format!("no value is kept for {}; give that again with `--env`", missing.join(", ")))
    }
}

/// Takes out each masked setting of Codex's whose key is among `given`, as after a key was changed.
fn drop_settings_that_are_given(setups: &mut Value, masks: &mut Vec<Mask>, given: &[String]) {
    let key_of = |pair: &str| pair.split('=').next().map(|key| key.trim().to_owned());
    masks.retain(|mask| {
        let setting =
            setups.pointer_mut(&mask.pointer).filter(|_| mask.pointer.contains("/codexConfig/"));
        let Some(Value::String(setting)) = setting else { return true };
        let Some(again) = given.iter().find(|pair| key_of(pair) == key_of(setting)) else {
            return true;
        };
        setting.clone_from(again);
        false
    });
}

fn put_back(
    setups: &mut Value,
    masks: &[Mask],
    env: &[(String, OsString)],
    known: &Secrets,
) -> Result<(), String> {
    let mut known = known.clone();
    for (name, value) in env {
        known.add_variable(name, value);
    }
    match masks::unmask(setups, masks, &known).first() {
        None => Ok(()),
        Some(Mask { variable: Some(name), .. }) => Err(format!(
            "its options hold the value that {name} had, which the record does not keep; give \
             the same value with `--env`"
        )),
        Some(_) => Err("its settings held a credential, which the record does not keep; give \
             that setting again with `--codex-config`"
            .to_owned()),
    }
}

/// The set-up in a record that has neither masks nor the set-up of its fallback.
fn from_before_masks(
    mut stored: Value,
    provider: &str,
    sandbox: Option<Sandbox>,
) -> Result<Setup, String> {
    if let Some(stored) = stored.as_object_mut() {
        stored.remove("label");
        stored.remove("patch");
    }
    if stored.to_string().contains(MASK) {
        return Err("a part of its options was masked, and the record does not say what it was; \
             start a new run"
            .to_owned());
    }
    let mut setup = parse(stored)?;
    if setup.provider == provider {
        return Ok(setup);
    }
    // A fallback has answered. The variables, the keys and the model were the first provider's.
    let named = std::mem::take(&mut setup.overrides).named_mode();
    provider.clone_into(&mut setup.provider);
    setup.options.model = None;
    setup.options.effort = None;
    if let Some(mode) = named.filter(|mode| mode != Rights::FULL_ACCESS_MODE) {
        setup.rights = Some(Rights::default());
        match sandbox {
            // Without a result its sandbox is not known, so the narrowest is assumed.
            None | Some(Sandbox::ReadOnly) => {
                setup.overrides.permission_mode = Some("read-only".to_owned())
            }
            Some(_) => setup.overrides.permission_mode = Some(mode),
        }
    }
    Ok(setup)
}

fn parse(stored: Value) -> Result<Setup, String> {
    serde_json::from_value(stored).map_err(|error| format!("its options cannot be read: {error}"))
}
