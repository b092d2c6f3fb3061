use std::fmt;
use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use serde_json::Value;

/// The API that a request came through.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Api {
    Responses,
    Messages,
    Gemini,
}

/// One request that a client sent to the model. Clones share its body.
#[derive(Clone)]
pub struct Request {
    pub(crate) api: Api,
    bearer: Option<String>,
    body: Arc<Value>,
}

impl Request {
    pub(crate) fn parse(
        api: Api,
        model: Option<&str>,
        headers: &HeaderMap,
        body: &[u8],
    ) -> serde_json::Result<Self> {
        let bearer = headers
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "))
            .or_else(|| headers.get("x-api-key").or(headers.get("x-goog-api-key"))?.to_str().ok())
            .map(str::to_owned);
        let mut body: serde_json::Map<_, _> = serde_json::from_slice(body)?;
        body.extend(model.map(|model| ("model".to_owned(), model.into())));
        Ok(Self { api, bearer, body: Arc::new(body.into()) })
    }

    /// The key in the `Authorization: Bearer` header, or else in `x-api-key` or `x-goog-api-key`.
    pub fn bearer(&self) -> Option<&str> {
        self.bearer.as_deref()
    }

    /// The model asked for; empty if the request names none.
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    /// The whole JSON body, with the `model` where the API has that in the path.
    pub fn body(&self) -> &Value {
        &self.body
    }

    /// Every text with the role `user`, oldest first. Codex and Claude Code put context of their
    /// own before the task.
    pub fn user_texts(&self) -> Vec<&str> {
        match self.conversation() {
            Value::String(text) => vec![text],
            input => elements(input)
                .filter(|item| item["role"] == "user")
                .flat_map(|item| {
                    let parts = elements(&item["parts"]).filter_map(|part| part["text"].as_str());
                    texts(&item["content"]).into_iter().chain(parts)
                })
                .collect(),
        }
    }

    /// What each call of a tool so far returned, oldest call first. Newlines join the parts of a
    /// function's output; those of a script's are as it printed them.
    pub fn tool_outputs(&self) -> Vec<String> {
        let items = elements(self.conversation());
        match self.api {
            Api::Responses => items
                .filter(|item| is_output(item))
                .map(|item| {
                    texts(&item["output"]).join(if item["type"] == "function_call_output" {
                        "\n"
                    } else {
                        ""
                    })
                })
                .collect(),
            Api::Gemini => {
                let responses = items.flat_map(function_responses);
                responses
                    .map(|it| it["output"].as_str().map_or(it.to_string(), str::to_owned))
                    .collect()
            }
            Api::Messages => {
                let blocks =
                    Vec::from_iter(items.flat_map(|message| elements(&message["content"])));
                let mut results = blocks.clone();
                results.retain(|block| block["type"] == "tool_result");
                // Claude Code sends the results of parallel calls in the order in which they ended.
                results.sort_by_cached_key(|result| {
                    blocks.iter().position(|call| call["id"] == result["tool_use_id"])
                });
                results.iter().map(|result| texts(&result["content"]).join("\n")).collect()
            }
        }
    }

    /// Whether the conversation ends with what a tool returned, and not with a task.
    pub fn follows_a_tool_call(&self) -> bool {
        let last = elements(self.conversation()).last().unwrap_or(&Value::Null);
        is_output(last)
            || function_responses(last).next().is_some()
            || elements(&last["content"]).any(|block| block["type"] == "tool_result")
    }

    /// The tools on offer. A namespace is followed by its members, and a tool without a name, such
    /// as `web_search`, goes by its type. In code mode, those that a script is told of come last.
    pub fn tool_names(&self) -> Vec<String> {
        let direct =
            self.tools().filter_map(|tool| tool["name"].as_str().or(tool["type"].as_str()));
        let described = self.script_tool().and_then(|tool| tool["description"].as_str());
        let headings = described.unwrap_or_default().lines();
        let nested = headings.filter_map(|line| line.strip_prefix("### `")?.split('`').next());
        direct.chain(nested).map(str::to_owned).collect()
    }

    /// Whether the model is to call tools from a [script](crate::Reply::script), as Codex's default
    /// models do.
    pub fn is_in_code_mode(&self) -> bool {
        self.script_tool().is_some()
    }

    pub(crate) fn needs_a_script_for(&self, name: &str) -> bool {
        self.is_in_code_mode() && self.tools().all(|tool| tool["name"] != name)
    }

    fn script_tool(&self) -> Option<&Value> {
        self.tools().find(|tool| tool["type"] == "custom" && tool["name"] == "exec")
    }

    /// Codex lists the tools of its later models in the conversation.
    fn tools<'a>(&'a self) -> impl Iterator<Item = &'a Value> {
        let added = elements(self.conversation()).filter(|item| item["type"] == "additional_tools");
        let lists =
            [&*self.body].into_iter().chain(added).flat_map(|list| elements(&list["tools"]));
        let members = |tool: &'a Value| {
            elements(&tool["tools"]).chain(elements(&tool["functionDeclarations"]))
        };
        lists.flat_map(move |tool| std::iter::once(tool).chain(members(tool)))
    }

    fn conversation(&self) -> &Value {
        match self.api {
            Api::Responses => &self.body["input"],
            Api::Messages => &self.body["messages"],
            Api::Gemini => &self.body["contents"],
        }
    }
}

/// A summary without the key: a whole body is tens of kilobytes of instructions.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let excerpt = |text: &str| text.chars().take(200).collect::<String>();
        f.debug_struct("Request")
            .field("model", &excerpt(self.model()))
            .field("last_user_text", &self.user_texts().pop().map(excerpt))
            .field("last_tool_output", &self.tool_outputs().pop().as_deref().map(excerpt))
            .finish_non_exhaustive()
    }
}

fn is_output(item: &Value) -> bool {
    item["type"] == "function_call_output" || item["type"] == "custom_tool_call_output"
}

/// What the tools returned, in one of Gemini's contents.
fn function_responses(content: &Value) -> impl Iterator<Item = &Value> {
    elements(&content["parts"]).filter_map(|part| part["functionResponse"].get("response"))
}

fn elements(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// Both APIs take content either as one string or as a list of typed parts.
fn texts(content: &Value) -> Vec<&str> {
    match content {
        Value::String(text) => vec![text],
        parts => elements(parts)
            .filter(|part| part["type"] == "input_text" || part["type"] == "text")
            .filter_map(|part| part["text"].as_str())
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn request(body: Value) -> Request {
        Request::parse(Api::Responses, None, &HeaderMap::new(), body.to_string().as_bytes())
            .unwrap()
    }

    #[test]
    fn reads_content_as_strings_and_as_parts() {
        let part = |text| json!({"type": "input_text", "text": text});
        let mixed = request(json!({"input": [
            {"role": "developer", "content": [part("rules")]},
            {"role": "user", "content": [part("a"), {"type": "input_image"}, part("b")]},
            {"type": "function_call_output", "output": "plain"},
            {"type": "function_call_output", "output": [part("x"), part("y")]},
            {"role": "user", "content": "c"},
        ]}));
        assert_eq!(mixed.user_texts(), ["a", "b", "c"]);
        assert_eq!(mixed.tool_outputs(), ["plain", "x\ny"]);
        assert_eq!(request(json!({"input": "bare"})).user_texts(), ["bare"]);
    }

    #[test]
    fn lists_functions_namespaces_and_built_in_tools() {
        let request = request(json!({"tools": [
            {"type": "function", "name": "exec_command"},
            {"type": "namespace", "name": "agents", "tools": [{"type": "function", "name": "spawn"}]},
            {"type": "web_search"},
        ]}));
        assert_eq!(request.tool_names(), ["exec_command", "agents", "spawn", "web_search"]);
    }

    #[test]
    fn fields_of_the_wrong_type_read_as_absent() {
        let request =
            request(json!({"model": 1, "input": [1, null, {"role": "user"}], "tools": 2}));
        assert_eq!((request.bearer(), request.model()), (None, ""));
        assert!(request.user_texts().is_empty());
        assert!(request.tool_outputs().is_empty());
        assert!(request.tool_names().is_empty());
    }
}
