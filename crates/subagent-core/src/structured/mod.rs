//! Answers in a given shape.

mod clean;
mod convert;
mod patterns;
mod strict;
mod validator;
mod walk;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Provider, Request, RequestError, RunResult};

type Decode = fn(&Value) -> Result<(), serde_json::Error>;

/// The longest wait for the check of one answer.
const CHECK_LIMIT: Duration = Duration::from_secs(30);

/// A JSON Schema that the model is held to, and that its answer is checked against locally.
#[derive(Debug, Clone)]
pub struct OutputSchema {
    json: Arc<Value>,
    /// `None` if strict mode cannot express the schema.
    strict: Option<Arc<Value>>,
    validator: Arc<jsonschema::Validator>,
    /// A Rust type can ask more of a value than its schema says.
    decode: Option<Decode>,
}

/// Why a schema cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the output schema cannot be used: {0}")]
pub struct SchemaError(String);

impl OutputSchema {
    /// Takes any JSON Schema. The model is sent its [strict form](Request::strict_output_schema),
    /// and the answer is checked against `schema` itself.
    ///
    /// The result has the answer byte for byte, with two exceptions: JSON in a code fence is taken
    /// out of it, and a `null` is dropped where `schema` only allows leaving the property out.
    ///
    /// # Errors
    ///
    /// If it is no valid JSON Schema, if its patterns need over 64 MiB, or if it has a `$ref` to
    /// anything outside itself: none is fetched. The error names the place.
    pub fn new(schema: Value) -> Result<Self, SchemaError> {
        if !schema.is_object() {
            return Err(SchemaError("it is not a JSON object".to_owned()));
        }
        patterns::check_size(&schema)?;
        let validator = Arc::new(validator::compile(&schema)?);
        let strict = convert::strict_form(&schema).map(Arc::new);
        Ok(Self { json: Arc::new(schema), strict, validator, decode: None })
    }

    /// The schema, as it was given.
    pub fn as_json(&self) -> &Value {
        &self.json
    }

    pub(crate) fn for_strict_mode(&self) -> &Value {
        self.strict.as_ref().unwrap_or(&self.json)
    }

    /// Checks `answer` and, if it passes, leaves only its JSON. The error says where it is wrong
    /// without quoting it, since it may hold a secret.
    ///
    /// The work is done on a blocking thread, so that signals and other runs are served meanwhile.
    /// Past [`CHECK_LIMIT`], or once this future is dropped, that thread finishes unobserved.
    pub(crate) async fn check(&self, answer: &mut String) -> Result<(), String> {
        let (schema, text) = (self.clone(), answer.clone());
        let checking = tokio::task::spawn_blocking(move || schema.accepted_json(&text));
        let Ok(checked) = tokio::time::timeout(CHECK_LIMIT, checking).await else {
            return Err(format!("checking the answer took longer than {CHECK_LIMIT:?}"));
        };
        *answer = checked.map_err(|_| "the answer could not be checked".to_owned())??;
        Ok(())
    }

    fn accepted_json(&self, answer: &str) -> Result<String, String> {
        let not_json = |error| format!("the answer is not JSON: {error}");
        let (text, mut value) = match serde_json::from_str(answer) {
            Ok(value) => (answer, value),
            Err(error) => {
                let text = clean::fenced(answer).ok_or_else(|| not_json(error))?;
                (text, serde_json::from_str(text).map_err(not_json)?)
            }
        };
        // Unlike `validate`, `is_valid` remembers its verdicts and builds no tree of errors.
        let text = if self.validator.is_valid(&value) {
            text.to_owned()
        } else {
            clean::drop_forced_nulls(&self.json, &mut value);
            if !self.validator.is_valid(&value) {
                return Err(match validator::broken_keyword(&self.json, &value) {
                    Some(place) => format!("the answer breaks the schema at {place}"),
                    None => "the answer breaks the schema".to_owned(),
                });
            }
            clean::write_kept(text, &value).map_err(not_json)?
        };
        if self.decode.is_some_and(|decode| decode(&value).is_err()) {
            return Err("the answer matches the schema, but not the Rust type".to_owned());
        }
        Ok(text)
    }
}

/// Why [`run_typed`] gave no value.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum TypedError {
    /// The type has no schema that a strict endpoint accepts.
    #[error(transparent)]
    Schema(#[from] SchemaError),
    /// The request was refused.
    #[error(transparent)]
    Refused(#[from] RequestError),
    /// The run did not complete. An answer of the wrong shape has the category `invalid-output`.
    #[error("{0}")]
    Stopped(Box<RunResult>),
}

// Strict mode wants an object at the root, which `T` need not be. Doc comments would reach the model.
#[derive(Deserialize, JsonSchema)]
#[serde(rename = "Answer")]
struct Wrapped<T> {
    answer: T,
}

/// One whole delegation whose answer is a `T`, with the result that it came in.
///
/// The model is asked for `{"answer": T}` in the strict subset of JSON Schema. Doc comments on `T`
/// reach it as descriptions, but for those on a field whose type is a struct or enum of its own.
///
/// # Errors
///
/// If the run does not complete with a `T`; or, before anything starts, if `T` holds something
/// that strict mode cannot express, such as a map or a [`Value`].
pub async fn run_typed<T: JsonSchema + DeserializeOwned>(
    provider: &dyn Provider,
    request: Request,
) -> Result<(T, RunResult), TypedError> {
    let mut schema = OutputSchema::new(strict::schema_for::<Wrapped<T>>()?)?;
    schema.decode = Some(|value| Wrapped::<T>::deserialize(value).map(drop));
    let result = provider.run(request.with_output_schema(schema)).await?;
    match serde_json::from_str::<Wrapped<T>>(&result.text()) {
        Ok(Wrapped { answer }) if result.is_completed() => Ok((answer, result)),
        _ => Err(TypedError::Stopped(Box::new(result))),
    }
}
