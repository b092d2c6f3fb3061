//! The models that a session offers, and how to pick one.

use agent_client_protocol::UntypedMessage;
use agent_client_protocol::v1::schema::{
    SessionConfigId, SessionConfigKind, SessionConfigOption, SessionConfigOptionCategory,
    SessionConfigSelectOptions, SessionId,
};
use serde_json::{Value, json};

pub(crate) struct Models {
    pub(crate) current: String,
    pub(crate) names: Vec<String>,
    /// The option that picks one. Without it, the agent has the older method `session/set_model`.
    option: Option<SessionConfigId>,
}

impl Models {
    /// Those in a `reply` that opens or configures a session, if it has any.
    pub(crate) fn of(reply: &Value) -> Option<Self> {
        Self::of_options(reply).or_else(|| Self::of_older_field(&reply["models"]))
    }

    fn of_options(reply: &Value) -> Option<Self> {
        let options = reply["configOptions"].as_array()?.iter().cloned();
        let mut options = options.flat_map(serde_json::from_value::<SessionConfigOption>);
        let option = options.find(|it| it.category == Some(SessionConfigOptionCategory::Model))?;
        let SessionConfigKind::Select(select) = option.kind else { return None };
        let choices = match select.options {
            SessionConfigSelectOptions::Ungrouped(choices) => choices,
            SessionConfigSelectOptions::Grouped(groups) => {
                groups.into_iter().flat_map(|it| it.options).collect()
            }
            _ => return None,
        };
        let names = choices.iter().map(|choice| choice.value.to_string()).collect();
        Some(Self { current: select.current_value.to_string(), names, option: Some(option.id) })
    }

    fn of_older_field(models: &Value) -> Option<Self> {
        let names = models["availableModels"].as_array()?.iter();
        let names =
            names.filter_map(|model| model["modelId"].as_str().map(str::to_owned)).collect();
        Some(Self { current: models["currentModelId"].as_str()?.to_owned(), names, option: None })
    }

    /// The agent's name for `wanted`, which may go without its `vendor/` if only one has it. The older
    /// method takes names that are not on its list.
    pub(crate) fn find(&self, wanted: &str) -> Option<String> {
        if self.option.is_none() || self.names.iter().any(|name| name == wanted) {
            return Some(wanted.to_owned());
        }
        let is_meant = |name: &&String| name.split_once('/').is_some_and(|(_, it)| it == wanted);
        match self.names.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [only] => Some(only.clone()),
            _ => None,
        }
    }

    pub(crate) fn choosing(&self, session: &SessionId, name: &str) -> UntypedMessage {
        let (method, params) = match &self.option {
            Some(id) => (
                "session/set_config_option",
                json!({"sessionId": session, "configId": id, "value": name}),
            ),
            None => ("session/set_model", json!({"sessionId": session, "modelId": name})),
        };
        UntypedMessage { method: method.into(), params }
    }
}
