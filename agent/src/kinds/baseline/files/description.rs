//! What is known of one path: as a row of the listing, and as the fields of an element.

use muster_drift::collection::UNRECORDED;
use muster_drift::name;
use muster_proto::Attributes;
use serde_json::Value;

use crate::probe::stat::{Stat, TYPE_BITS};
use crate::probe::xattrs;

/// By their bits of the mode. The `type` of all but the first three is `special`, and `device` says which they are.
const TYPES: [(u32, &str); 7] = [
    (0o100_000, "file"),
    (0o040_000, "directory"),
    (0o120_000, "link"),
    (0o010_000, "fifo"),
    (0o140_000, "socket"),
    (0o020_000, "character"),
    (0o060_000, "block"),
];

pub(super) struct Description {
    pub own: Inode,
    /// Of the file, or of the one that a link leads to.
    pub sha256: Option<String>,
    /// A link's text.
    pub target: Option<Vec<u8>>,
    /// What a link leads to, if anything.
    pub followed: Option<Inode>,
}

pub(super) struct Inode {
    mode: u32,
    uid: u32,
    gid: u32,
    owner: String,
    group: String,
    /// As in `Stat`.
    device: String,
}

impl From<&Stat> for Inode {
    fn from(stat: &Stat) -> Self {
        Self {
            mode: stat.mode,
            uid: stat.uid,
            gid: stat.gid,
            owner: stat.owner.clone(),
            group: stat.group.clone(),
            device: stat.device.to_string(),
        }
    }
}

impl Inode {
    fn parse(cells: &[&[u8]]) -> Option<Self> {
        let [mode, uid, gid, owner, group, device] =
            cells.first_chunk()?.map(String::from_utf8_lossy);
        Some(Self {
            mode: u32::from_str_radix(&mode, 16).ok()?,
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            owner: owner.into(),
            group: group.into(),
            device: device.into(),
        })
    }

    fn type_name(&self) -> &'static str {
        let known = TYPES
            .iter()
            .find(|(bits, _)| *bits == self.mode & TYPE_BITS);
        known.map_or("unknown", |(_, name)| name)
    }

    fn add_fields(&self, prefix: &str, fields: &mut Attributes) {
        let mut set = |name: &str, value: Value| fields.insert(format!("{prefix}{name}"), value);
        set("type", self.type_name().into());
        set("mode", format!("{:04o}", self.mode & !TYPE_BITS).into());
        set("uid", self.uid.into());
        set("gid", self.gid.into());
        set("owner", self.owner.as_str().into());
        set("group", self.group.as_str().into());
    }

    /// Such as `fifo` or `block 7:0`. None for a file, a directory or a link.
    fn special(&self) -> Option<String> {
        let number = |hex| u32::from_str_radix(hex, 16).unwrap_or_default();
        match (self.type_name(), self.device.split_once(',')) {
            ("file" | "directory" | "link", _) => None,
            (name @ ("block" | "character"), Some((major, minor))) => {
                Some(format!("{name} {}:{}", number(major), number(minor)))
            }
            (name, _) => Some(name.to_owned()),
        }
    }
}

impl Description {
    /// A row has the path, its inode in six cells, and the hash. That of a link goes on with its text, and the
    /// inode that it leads to.
    pub(super) fn parse(row: &[u8]) -> Option<(&[u8], Self)> {
        let cells = Vec::from_iter(row.split(|&byte| byte == b'\t'));
        let hash = cells.get(7)?;
        let description = Self {
            own: Inode::parse(&cells[1..])?,
            sha256: (!hash.is_empty()).then(|| String::from_utf8_lossy(hash).into()),
            target: cells.get(8).map(|text| text.to_vec()),
            followed: cells.get(9..).and_then(Inode::parse),
        };
        Some((cells[0], description))
    }

    /// `extended` is none if the host cannot tell.
    pub(super) fn fields(self, extended: Option<Vec<(&'static str, String)>>) -> Attributes {
        let mut fields = Attributes::new();
        self.own.add_fields("", &mut fields);
        if let Some(followed) = &self.followed {
            followed.add_fields("target_", &mut fields);
        }
        if extended.is_none() {
            fields.insert(UNRECORDED.into(), xattrs::FIELDS.as_slice().into());
        }
        let mut texts = extended.unwrap_or_default();
        if let Some(device) = self.own.special() {
            texts.extend([("type", "special".into()), ("device", device)]);
        }
        texts.extend(self.sha256.map(|hash| ("sha256", hash)));
        texts.extend(self.target.map(|text| ("target", name::encode(&text))));
        fields.extend(
            texts
                .into_iter()
                .map(|(name, text)| (name.to_owned(), text.into())),
        );
        fields
    }
}

/// Adds the row that the host prints for an element that is as stored, if it prints one.
pub(super) fn write_row(rows: &mut Vec<u8>, name: &str, element: &Value) {
    if let Some(row) = row(name, element) {
        rows.extend(row);
        rows.push(b'\n');
    }
}

fn row(name: &str, element: &Value) -> Option<Vec<u8>> {
    let text = |field: &str| element[field].as_str().unwrap_or_default();
    let path = name::decode(name);
    let is_link = text("type") == "link";
    let is_odd = path.iter().any(|byte| b"\n\t\\".contains(byte)) || name.contains(" -> ");
    if is_odd || (is_link && element["uid"] != 0) {
        return None;
    }
    let (own_type, numbers) = match text("device") {
        "" => (text("type"), ""),
        device => device.split_once(' ').unwrap_or((device, "")),
    };
    let device = match numbers.split_once(':') {
        Some((major, minor)) => format!(
            "{:x},{:x}",
            major.parse::<u32>().ok()?,
            minor.parse::<u32>().ok()?
        ),
        None => String::new(),
    };
    let mut row = path.into_owned();
    row.extend(
        format!(
            "\t{}{device}\t{}",
            cells(element, "", own_type)?,
            text("sha256")
        )
        .bytes(),
    );
    if is_link {
        let followed = cells(element, "target_", text("target_type")).unwrap_or_default();
        row.extend(
            [
                b"\t",
                &*name::decode(text("target")),
                b"\t",
                followed.as_bytes(),
            ]
            .concat(),
        );
    }
    (!row.contains(&b'\n') && !row.contains(&0)).then_some(row)
}

/// The first five cells of an inode, each with the tab after it.
fn cells(element: &Value, prefix: &str, type_name: &str) -> Option<String> {
    let field = |name: &str| &element[format!("{prefix}{name}")];
    let (bits, _) = TYPES.iter().find(|(_, name)| *name == type_name)?;
    let mode = bits | u32::from_str_radix(field("mode").as_str()?, 8).ok()?;
    let (uid, gid) = (field("uid").as_u64()?, field("gid").as_u64()?);
    let (owner, group) = (field("owner").as_str()?, field("group").as_str()?);
    Some(format!("{mode:x}\t{uid}\t{gid}\t{owner}\t{group}\t"))
}
