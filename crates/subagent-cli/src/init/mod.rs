//! `subagent init`.

use subagent_host::Profile;

use crate::describe;
use crate::exit::Exit;
use crate::terminal::tell;

/// Writes the starter profile unless there is a profile, and prints how to set each host up.
pub(crate) fn init() -> Exit {
    match Profile::save_starter() {
        Ok((path, true)) => {
            tell(format_args!("wrote {}, with the tools ask, review and edit", path.display()))
        }
        Ok((path, false)) => {
            tell(format_args!("{} is there already, and is left as it is", path.display()))
        }
        Err(error) => {
            return Exit::after_telling(format_args!("cannot write the profile: {error}"));
        }
    }
    describe::print(include_bytes!("hosts.txt"))
}
