//! An XML text as Go reads it: names as they are written, and no entities of its own. It builds no tree.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::attributes::Attribute;
use quick_xml::events::{BytesDecl, BytesStart, Event};

#[derive(Clone)]
pub(super) struct Element<'a> {
    tag: BytesStart<'a>,
    /// The XML between its tags. None if it closes itself.
    pub content: Option<&'a str>,
}

/// Checks the whole text. An error quotes none of it.
pub(super) fn root(text: &str) -> Result<Element<'_>, String> {
    let text = text.trim_start_matches('\u{feff}');
    let mut reader = Reader::from_str(text);
    check(&mut reader).map_err(|problem| {
        let end = text.floor_char_boundary(reader.buffer_position() as usize);
        format!("line {} {problem}", text[..end].lines().count().max(1))
    })?;
    elements(text).next().ok_or("it has no element".into())
}

fn check(reader: &mut Reader<&[u8]>) -> Result<(), &'static str> {
    let mut depth = 0_usize;
    loop {
        let event = reader
            .read_event()
            .or(Err("has a broken or unmatched tag"))?;
        match &event {
            Event::Start(tag) | Event::Empty(tag) => {
                let is_sound =
                    |attribute: Result<_, _>| attribute.is_ok_and(|it| value(&it).is_some());
                if !tag.attributes().with_checks(false).all(is_sound) {
                    return Err("has a broken attribute");
                }
                if matches!(event, Event::Start(_)) {
                    depth += 1;
                }
            }
            Event::End(_) => depth = depth.saturating_sub(1),
            Event::GeneralRef(name) if entity(name).is_none() => {
                return Err("has an unknown entity");
            }
            Event::Decl(declaration) if !is_utf8(declaration) => {
                return Err("declares another encoding than UTF-8");
            }
            Event::Eof if depth > 0 => return Err("ends inside an element"),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

fn is_utf8(declaration: &BytesDecl<'_>) -> bool {
    declaration
        .encoding()
        .is_none_or(|name| name.is_ok_and(|it| it.eq_ignore_ascii_case("utf-8")))
}

/// Those at the top of a text that has been checked.
fn elements(text: &str) -> impl Iterator<Item = Element<'_>> {
    let mut reader = Reader::from_str(text);
    // The reader skips it, and counts from there.
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    std::iter::from_fn(move || {
        loop {
            match reader.read_event().ok()? {
                Event::Empty(tag) => return Some(Element { tag, content: None }),
                Event::Start(tag) => {
                    let span = reader.read_to_end(tag.name()).ok()?;
                    let content = text.get(span.start as usize..span.end as usize);
                    return Some(Element { tag, content });
                }
                Event::Eof => return None,
                _ => {}
            }
        }
    })
}

fn entity(name: &str) -> Option<String> {
    Some(unescape(&format!("&{name};")).ok()?.into_owned())
}

fn value(attribute: &Attribute<'_>) -> Option<String> {
    let text = attribute.value.replace("\r\n", "\n");
    Some(unescape(&text).ok()?.into_owned())
}

impl<'a> Element<'a> {
    pub(super) fn children(&self) -> impl Iterator<Item = Element<'a>> + use<'a> {
        elements(self.content.unwrap_or_default())
    }

    pub(super) fn is_named(&self, local_name: &str) -> bool {
        self.tag.local_name().as_ref() == local_name
    }

    fn attributes(&self) -> impl Iterator<Item = Attribute<'_>> {
        let mut attributes = self.tag.attributes();
        attributes.with_checks(false);
        attributes.flatten()
    }

    pub(super) fn has(&self, local_name: &str, wanted: &str) -> bool {
        self.attributes().any(|it| {
            it.key.local_name().as_ref() == local_name && value(&it).as_deref() == Some(wanted)
        })
    }

    /// By its name with any prefix.
    pub(super) fn attribute(&self, name: &str) -> Option<String> {
        value(&self.attributes().find(|it| it.key.0 == name)?)
    }

    /// None if it has children.
    pub(super) fn text(&self) -> Option<String> {
        let mut reader = Reader::from_str(self.content?);
        let mut text = String::new();
        loop {
            match reader.read_event().ok()? {
                Event::Text(part) => text += &part.xml10_content(),
                Event::CData(part) => text += &part.xml10_content(),
                Event::GeneralRef(name) => text += &entity(&name)?,
                Event::Start(_) | Event::Empty(_) => return None,
                Event::Eof => return Some(text),
                _ => {}
            }
        }
    }
}
