//! The outline against serde_json, which parses the whole text at once.

use serde_json::json;

use super::*;
use crate::text::Packer;

fn outline(json: &str) -> Result<Outline, Problem> {
    Outline::of(&Arc::new(Packer::read(json.as_bytes())?))
}

/// With `padding` bytes before its resources, to move the ends of the windows.
fn state(padding: usize, objects: usize) -> Value {
    let object = |number: usize| json!({"index_key": format!("hé{number}"), "attributes": {"n": [1.5e3, -12345, true, null], "s": "]}\",", "ssh": {"host": number % 7}}});
    let resource = |name| json!({"mode": "managed", "type": "a", "name": name, "instances": Vec::from_iter((0..objects).map(object))});
    json!({"lineage": "l", "padding": "x".repeat(padding), "resources": [resource("b"), resource("c")], "serial": 123_456, "version": 4})
}

#[test]
fn a_window_may_end_anywhere() {
    let length = state(0, 2).to_string().len();
    for shift in 0..length {
        let state = state((1 << 20) - shift, 2);
        let json = state.to_string();
        let outline = outline(&json).unwrap();
        assert_eq!(&json[outline.serial_span.unwrap()], "123456");
        for (resource, stored) in outline
            .resources
            .unwrap()
            .iter()
            .zip(state["resources"].as_array().unwrap())
        {
            assert_eq!(json[resource.span.clone()], stored.to_string());
            assert_eq!(
                json[resource.objects[1].span.clone()],
                stored["instances"][1].to_string()
            );
        }
    }
}

#[test]
fn objects_come_in_order_over_many_batches_and_share_what_is_equal() {
    let resources = outline(&format!("{:#}", state(0, 9_000)))
        .unwrap()
        .resources
        .unwrap();
    let objects = &resources[1].objects;
    assert!(
        objects
            .iter()
            .map(|it| it.address.to_string())
            .eq((0..9_000).map(|n| format!("a.c[\"hé{n}\"]")))
    );
    assert!(
        objects
            .iter()
            .all(|it| Arc::ptr_eq(&it.traits, &objects[0].traits))
    );
    assert_eq!(
        objects[8].ssh.as_ptr(),
        resources[0].objects[1].ssh.as_ptr()
    );
}

#[test]
fn what_serde_json_refuses_is_refused_at_the_same_line() {
    let whole = format!("{:#}", state(3, 2));
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3_000 {
        let mut json = whole.clone();
        let at = json.floor_char_boundary(random.usize(1..json.len()));
        match random.u8(..3) {
            0 => json.truncate(at),
            1 => _ = json.remove(at),
            _ => json.insert(
                at,
                random
                    .choice("{}[],:\"\\x1".chars().collect::<Vec<_>>())
                    .unwrap(),
            ),
        }
        let problem = outline(&json).err();
        match (
            serde_json::from_str::<serde::de::IgnoredAny>(&json),
            problem,
        ) {
            (Err(error), Some(Problem::Cut(line))) => assert_eq!(line, error.line(), "{json}"),
            (Err(error), Some(Problem::NotJson(words))) => {
                // A line break in a string is the end of one line or the start of the next.
                let is_at = |line: usize| words.contains(&format!(" at line {line} "));
                assert!(
                    is_at(error.line()) || is_at(error.line() + 1),
                    "{words}, not {error}: {json}"
                );
            }
            (Ok(_), None | Some(Problem::NotState(_) | Problem::Version(_))) => {}
            (theirs, ours) => panic!("{ours:?}, not {theirs:?}: {json}"),
        }
    }
}
