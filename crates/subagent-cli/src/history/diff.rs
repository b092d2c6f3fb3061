//! `subagent diff`.

use std::io::{self, BufWriter, IsTerminal, Write};

use subagent_worktree::{Changes, FileChange, LineCount, Preview};

use crate::args::DiffArgs;
use crate::describe;
use crate::exit::Exit;
use crate::present::ending::files_in_words;
use crate::terminal::{plain, tell};

pub(crate) async fn diff(DiffArgs { run, paths, stat }: DiffArgs) -> anyhow::Result<Exit> {
    let preview = match run.number()? {
        Some(_) => run.attempt()?.preview().await?,
        None => None,
    };
    let saved = if preview.is_some() {
        tell("the run is still at work, so these are its edits so far");
        None
    } else {
        run.edits().await?.0
    };
    let Some(changes) = saved.as_ref().or(preview.as_ref().map(Preview::changes)) else {
        tell("no file changed");
        return Ok(Exit::Completed);
    };
    let files = changes.files_among(&paths, run.place.workspace()?.path())?;
    if files.is_empty() {
        tell(if paths.is_empty() {
            "no file changed"
        } else {
            "the patch has none of these files"
        });
        return Ok(Exit::Completed);
    }
    if stat {
        let counts = changes.write_patch(&files, &mut io::sink())?;
        return Ok(describe::print(table(&files, &counts).as_bytes()));
    }
    Ok(match print_patch(changes, &files) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Exit::after_telling(format_args!("cannot print the patch: {error}"))
        }
        _ => Exit::Completed,
    })
}

fn print_patch(changes: &Changes, files: &[FileChange]) -> io::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    if io::stdout().is_terminal() {
        changes.write_patch(files, &mut WithoutEscapes(&mut stdout))?;
    } else {
        changes.write_patch(files, &mut stdout)?;
    }
    stdout.flush()
}

/// Keeps the agent's text from acting on a terminal. Each write is one whole line.
struct WithoutEscapes<W>(W);

impl<W: Write> Write for WithoutEscapes<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write_all(plain(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn table(files: &[FileChange], counts: &[LineCount]) -> String {
    let mut text = String::new();
    for (file, LineCount { added, removed, is_binary, .. }) in files.iter().zip(counts) {
        let lines = if *is_binary { "binary".to_owned() } else { format!("+{added} -{removed}") };
        text += &format!("{lines:>13}  {file}\n");
    }
    let added: u64 = counts.iter().map(|count| count.added).sum();
    let removed: u64 = counts.iter().map(|count| count.removed).sum();
    text + &format!("{:>13}  in {}\n", format!("+{added} -{removed}"), files_in_words(files.len()))
}
