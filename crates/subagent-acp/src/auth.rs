//! The ways to authenticate that an agent offers.

use agent_client_protocol::v1::schema::AuthMethod;

/// The category of a failure to authenticate.
pub(crate) const REQUIRED: &str = "auth-required";
/// Most bytes of the agent's own words before the next step, so that cutting the cause spares that.
const MAX_QUOTE: usize = 1024;

/// The methods that `authenticate` takes.
#[derive(Default)]
pub(crate) struct AuthMethods(Vec<AuthMethod>);

impl AuthMethods {
    /// Leaves out terminal methods, which the protocol has a person run instead.
    pub(crate) fn new(mut offered: Vec<AuthMethod>) -> Self {
        offered.retain(|method| !matches!(method, AuthMethod::Terminal(_)));
        Self(offered)
    }

    pub(crate) fn contains(&self, id: &str) -> bool {
        self.0.iter().any(|method| &*method.id().0 == id)
    }

    /// `cause`, followed by what the operator can do about it.
    pub(crate) fn with_next_step(&self, cause: &str) -> String {
        let cause = &cause[..cause.floor_char_boundary(MAX_QUOTE)];
        if self.0.is_empty() {
            return format!(
                "{cause}; log in with the agent's own command: it offers no method for authMethod"
            );
        }
        let describe = |method: &AuthMethod| format!("{:?} ({})", method.id().0, method.name());
        let methods: Vec<_> = self.0.iter().map(describe).collect();
        format!(
            "{cause}; log in with the agent's own command, or set the provider's authMethod to one \
             of: {}",
            methods.join(", ")
        )
    }
}
