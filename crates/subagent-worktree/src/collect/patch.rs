//! Edits as a patch, and the renames among them.
//!
//! git holds a file in memory to compare it. So for a large one it writes only the heading, and the
//! hunks are streamed here.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use bstr::ByteSlice;
use flate2::Compression;
use flate2::write::ZlibEncoder;

use crate::copy::Snapshot;
use crate::error::{At, Error};
use crate::files::{self, blocking};
use crate::git::{self, Git, LARGE_FILE_BYTES};
use crate::saved::{Blob, Blobs, Edit, Edits, Renames};

const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// The most bytes in one line of a hunk, in one insertion of a delta, and in one of its copies.
const LINE_BYTES: usize = 52;
const INSERTED_BYTES: u64 = 0x7f;
const COPIED_BYTES: u64 = 0xff_ffff;

/// The renames among `edits`, whose contents are in `blobs`. A large file counts only if it is unchanged.
pub(super) async fn renames(
    snapshot: &Snapshot,
    edits: &Edits,
    blobs: &Blobs,
) -> Result<Renames, Error> {
    let (mut ends, mut renames) = (edits.clone(), Renames::new());
    ends.retain(|_, edit| edit.before.is_none() || edit.after.is_none());
    if ends.values().all(|edit| edit.before.is_none())
        || ends.values().all(|edit| edit.after.is_none())
    {
        return Ok(renames);
    }
    let (large, small): (Edits, Edits) =
        ends.into_iter().partition(|(_, edit)| is_large(edit, blobs));
    let mut gone: HashMap<_, _> =
        large.iter().filter_map(|(path, edit)| Some((&edit.before.as_ref()?.id, path))).collect();
    for (path, edit) in &large {
        let from = edit.after.as_ref().and_then(|blob| gone.remove(&blob.id));
        renames.extend(from.map(|from| (path.clone(), from.clone())));
    }
    let listing = compare(snapshot, &small).await?.args(["--name-status", "--diff-filter=R", "-z"]);
    let listing = listing.run().await?;
    for [_, from, to] in git::fields(&listing).collect::<Vec<_>>().as_chunks().0 {
        renames.insert(git::path(to).into(), git::path(from).into());
    }
    Ok(renames)
}

/// Writes the patch of `edits` to `path`, and puts it on the disk.
pub(super) async fn write(
    snapshot: &Snapshot,
    (edits, renames): (&Edits, &Renames),
    blobs: &Blobs,
    path: &Path,
) -> Result<(), Error> {
    let mut patch = File::create(path).at(path)?;
    let (large, small): (Edits, Edits) =
        edits.clone().into_iter().partition(|(_, edit)| is_large(edit, blobs));
    let rendering = compare(snapshot, &small).await?.args(["--binary", "--full-index"]);
    rendering.attempt_into(&mut patch, path).await?.or_fail("diff-index")?;

    let sources: BTreeSet<_> = renames.values().collect();
    for (name, edit) in large.iter().filter(|(name, _)| !sources.contains(name)) {
        let both = [Some(name), renames.get(name)].into_iter().flatten();
        let both: Edits =
            both.filter_map(|it| Some((it.clone(), edits.get(it)?.clone()))).collect();
        let heading =
            compare(snapshot, &both).await?.args(["--patch", "--full-index"]).run().await?;
        let (edit, blobs, path) = (edit.clone(), blobs.clone(), path.to_owned());
        let finishing =
            move || fill_in(&heading, &edit, &blobs, &mut patch).at(&path).map(|()| patch);
        patch = blocking(finishing).await?;
    }
    let path = path.to_owned();
    blocking(move || patch.sync_all().at(&path)).await
}

fn is_large(edit: &Edit, blobs: &Blobs) -> bool {
    [&edit.before, &edit.after]
        .into_iter()
        .flatten()
        .any(|blob| blobs.size(blob) > LARGE_FILE_BYTES)
}

/// The call of git that compares the two sides of `edits`, and nothing else.
async fn compare(snapshot: &Snapshot, edits: &Edits) -> Result<Git, Error> {
    let index = snapshot.git_dir.join("index-of-edits");
    let git = |name| snapshot.git(name).env("GIT_INDEX_FILE", &index);
    let fill = async |side: fn(&Edit) -> &Option<Blob>| {
        let mut entries = Vec::new();
        for (path, blob) in
            edits.iter().filter_map(|(path, edit)| Some((path, side(edit).as_ref()?)))
        {
            entries.extend(format!("{} {}\t", blob.kind.git_mode(), blob.id).bytes());
            entries.extend(path.as_os_str().as_encoded_bytes().iter().chain(b"\0"));
        }
        files::remove(&index)?;
        files::remove(&index.with_extension("lock"))?;
        git("update-index").args(["-z", "--index-info"]).input(entries).run().await
    };
    fill(|edit| &edit.before).await?;
    let before = git("write-tree").line().await?;
    fill(|edit| &edit.after).await?;
    Ok(git("diff-index").args(["--cached", "--find-renames", &before]))
}

/// Writes what git has made of one edit, with hunks where it has only said that the files differ.
fn fill_in(heading: &[u8], edit: &Edit, blobs: &Blobs, patch: &mut File) -> io::Result<()> {
    let mut patch = BufWriter::new(patch);
    // A file that becomes a symlink has two sections, each with a side of zeros.
    let mut ids = Vec::new();
    for line in heading.lines_with_terminator() {
        if let Some(index) = line.strip_prefix(b"index ") {
            ids = index.to_vec();
        }
        if !line.starts_with(b"Binary files ") {
            patch.write_all(line)?;
            continue;
        }
        let open = |side: &Option<Blob>| match side.as_ref().filter(|it| ids.contains_str(&it.id)) {
            Some(blob) => File::open(blobs.path(&blob.id)),
            None => tempfile::tempfile_in(&blobs.folder),
        };
        let (before, after) = (open(&edit.before)?, open(&edit.after)?);
        let shared = shared_start(&before, &after)?;
        patch.write_all(b"GIT binary patch\n")?;
        write_hunk(&before, &after, shared, &mut patch)?;
        write_hunk(&after, &before, shared, &mut patch)?;
    }
    patch.flush()
}

/// How many bytes two files begin with alike, as far as a delta can point.
fn shared_start(one: &File, other: &File) -> io::Result<u64> {
    let [mut one, mut other] = [one, other].map(|file| BufReader::with_capacity(1 << 16, file));
    let mut shared = 0;
    loop {
        let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            shared += ours.iter().zip(theirs).take_while(|(a, b)| a == b).count() as u64;
            return Ok(shared.min(u32::MAX.into()));
        }
        shared += length as u64;
        one.consume(length);
        other.consume(length);
    }
}

/// Writes the hunk that makes `to` of `from`: a delta that copies their `shared` start, or else all of `to`.
fn write_hunk(from: &File, mut to: &File, shared: u64, patch: &mut impl Write) -> io::Result<()> {
    let (from_size, to_size) = (from.metadata()?.len(), to.metadata()?.len());
    let mut start = Vec::new();
    if shared == 0 {
        writeln!(patch, "literal {to_size}")?;
    } else {
        for mut size in [from_size, to_size] {
            while size > 0x7f {
                start.push(size.to_le_bytes()[0] | 0x80);
                size >>= 7;
            }
            start.push(size.to_le_bytes()[0]);
        }
        for offset in (0..shared).step_by(COPIED_BYTES as usize) {
            start.push(0xff);
            start.extend(&offset.to_le_bytes()[..4]);
            start.extend(&COPIED_BYTES.min(shared - offset).to_le_bytes()[..3]);
        }
        let rest = to_size - shared;
        writeln!(patch, "delta {}", start.len() as u64 + rest + rest.div_ceil(INSERTED_BYTES))?;
    }

    to.seek(io::SeekFrom::Start(shared))?;
    let lines = Lines { patch, waiting: Vec::new() };
    let mut packed = BufWriter::new(ZlibEncoder::new(lines, Compression::fast()));
    packed.write_all(&start)?;
    let (mut rest, mut piece) = (BufReader::new(to), Vec::new());
    while rest.by_ref().take(INSERTED_BYTES).read_to_end(&mut piece)? > 0 {
        if shared > 0 {
            packed.write_all(&piece.len().to_le_bytes()[..1])?;
        }
        packed.write_all(&piece)?;
        piece.clear();
    }
    let Lines { patch, waiting } = packed.into_inner()?.finish()?;
    waiting.chunks(LINE_BYTES).try_for_each(|bytes| write_line(bytes, patch))?;
    writeln!(patch)
}

/// Turns bytes into the full lines of a hunk.
struct Lines<'a, W> {
    patch: &'a mut W,
    waiting: Vec<u8>,
}

impl<W: Write> Write for Lines<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.waiting.extend(bytes);
        let full = self.waiting.len() / LINE_BYTES * LINE_BYTES;
        self.waiting[..full]
            .chunks(LINE_BYTES)
            .try_for_each(|line| write_line(line, self.patch))?;
        self.waiting.drain(..full);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A letter for the number of bytes, and five digits for each four of them.
fn write_line(bytes: &[u8], patch: &mut impl Write) -> io::Result<()> {
    // The letters are the digits from ten on.
    patch.write_all(&[BASE85[9 + bytes.len()]])?;
    for group in bytes.chunks(4) {
        let mut padded = [0; 4];
        padded[..group.len()].copy_from_slice(group);
        let number = u32::from_be_bytes(padded) as usize;
        patch.write_all(&[4, 3, 2, 1, 0].map(|power| BASE85[number / 85_usize.pow(power) % 85]))?;
    }
    patch.write_all(b"\n")
}
