//! `conn3x_xml_value`: one text or attribute in an XML file.

mod document;
mod xpath;

use crate::kinds::shared::edit::MissingFile;
use crate::kinds::shared::{Kind, NONE, Refreshed, Stored, edit};
use crate::probe::{Facts, Read, Stop};
use document::Element;
use xpath::{Step, XPath};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_xml_value",
    attributes: &["state", "value", "xpath"],
    shared_attributes: edit::ATTRIBUTES,
    reads: "The text or attribute at `xpath`",
    tested: edit::TESTED,
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.path()?;
    let label = stored.required("xpath")?;
    let xpath = XPath::parse(label)
        .ok_or_else(|| Stop::malformed("`xpath` is not of the form /a/b[@c='d'][1]/@e"))?;
    let wanted = if stored.is_absent()? {
        None
    } else {
        Some(stored.text("value")?.unwrap_or_default())
    };
    edit::read(
        stored,
        facts,
        MissingFile::IsFineIfAbsent,
        |text, findings| {
            let root = document::root(text)
                .map_err(|problem| Stop::failed(format!("{path} is not valid XML: {problem}")))?;
            let fail = |problem| Stop::failed(format!("in {path}, `{label}` {problem}"));
            let element = look_up(root, &xpath.steps, wanted.is_some()).map_err(fail)?;
            match (element, xpath.attribute, wanted) {
                (None, _, None) => {}
                (None, _, Some(wanted)) => findings.add(label, wanted, NONE),
                (Some(element), Some(name), _) => {
                    let found = element.attribute(name);
                    if found.as_deref() != wanted {
                        findings.add(
                            label,
                            wanted.unwrap_or(NONE),
                            found.as_deref().unwrap_or(NONE),
                        );
                    }
                }
                (Some(_), None, None) if xpath.steps.len() == 1 => {
                    return Err(fail("is the root, which cannot be absent"));
                }
                (Some(element), None, None) => {
                    findings.add_partial(label, NONE, "an element");
                    findings
                        .trace
                        .add(label, element.content.unwrap_or_default().as_bytes());
                }
                (Some(Element { content: None, .. }), None, Some(wanted)) => {
                    findings.add(label, wanted, "(an element that closes itself)");
                }
                (Some(element), None, Some(wanted)) => {
                    let found = element
                        .text()
                        .ok_or_else(|| fail("has elements inside, not only text"))?;
                    findings.compare(label, wanted, found.as_str());
                }
            }
            Ok(())
        },
    )
}

/// An error is what Conn3x could not put right: it adds only the last element, and only the first of its name.
fn look_up<'a>(
    root: Element<'a>,
    steps: &[Step<'_>],
    is_wanted: bool,
) -> Result<Option<Element<'a>>, &'static str> {
    let mut found = None;
    for (depth, step) in steps.iter().enumerate() {
        found = match &found {
            None => step.select([root.clone()].into_iter())?,
            Some(parent) => step.select(Element::children(parent))?,
        };
        if found.is_none() {
            let can_be_added =
                depth > 0 && depth + 1 == steps.len() && step.position.unwrap_or(1) == 1;
            if is_wanted && !can_be_added {
                return Err("leads through an element that is not there");
            }
            break;
        }
    }
    Ok(found)
}
