//! The functions that a passphrase or a backend's setting is commonly made with.

use base64::prelude::{BASE64_STANDARD, Engine};
use hcl::Value;
use hcl::eval::{Context, Func, FuncArgs, FuncDef, ParamType};
use muster_files as files;

use crate::Environment;

pub(super) fn declare(context: &mut Context<'_>, environment: &Environment) {
    let of_a_string: [(&str, Func); 6] = [
        ("base64decode", base64_decode),
        ("chomp", |it| {
            Ok(text(&it).trim_end_matches(['\r', '\n']).into())
        }),
        ("lower", |it| Ok(text(&it).to_lowercase().into())),
        ("pathexpand", |it| {
            Ok(files::expand_home(text(&it)).to_string_lossy().into())
        }),
        ("trimspace", |it| Ok(text(&it).trim().into())),
        ("upper", |it| Ok(text(&it).to_uppercase().into())),
    ];
    for (name, function) in of_a_string {
        context.declare_func(name, FuncDef::new(function, [ParamType::String]));
    }
    for name in ["sensitive", "nonsensitive"] {
        context.declare_func(name, FuncDef::new(|it| Ok(it[0].clone()), [ParamType::Any]));
    }
    if environment.may_use_machine {
        context.declare_func("file", FuncDef::new(file, [ParamType::String]));
    }
}

fn text(arguments: &FuncArgs) -> &str {
    arguments[0].as_str().unwrap_or_default()
}

fn base64_decode(arguments: FuncArgs) -> Result<Value, String> {
    let decoded = BASE64_STANDARD.decode(text(&arguments));
    utf8(decoded.map_err(|_| "it is not base64")?)
}

fn file(arguments: FuncArgs) -> Result<Value, String> {
    let content = files::read_settings_bytes(&files::expand_home(text(&arguments)));
    utf8(content.map_err(|error| error.to_string())?)
}

fn utf8(bytes: Vec<u8>) -> Result<Value, String> {
    Ok(String::from_utf8(bytes)
        .map_err(|_| "it is not UTF-8")?
        .into())
}
