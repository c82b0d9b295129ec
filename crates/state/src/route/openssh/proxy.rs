//! `ProxyJump` and `ProxyCommand`.

use muster_proto::Unread;

use super::command_line::CommandLine;
use super::directive::Directive;
use super::endpoint::setting;
use super::keyword::Keyword;
use super::options::{Options, expand};
use super::tokens::{Tokens, Use};
use crate::route;
use crate::route::itinerary::Hop;

/// What leads to a server.
pub(super) enum Proxy {
    None,
    JumpHost(CommandLine),
    /// An argument vector, as `Login` has it.
    Command(Vec<String>),
}

/// Notes the setting in `hop`.
pub(super) fn of(
    options: &Options<'_>,
    tokens: &Tokens<'_>,
    hop: &mut Hop,
) -> Result<Proxy, Unread> {
    let directive = options.get(Keyword::ProxyCommand);
    let Some(directive) = directive.or(options.get(Keyword::ProxyJump)) else {
        return Ok(Proxy::None);
    };
    let text = directive.word()?;
    hop.settings.push(setting(directive, text));
    if directive.is("none") {
        return Ok(Proxy::None);
    }
    if directive.keyword == Keyword::ProxyJump {
        let hops = expand(directive, text, tokens, Use::ProxyJump)?;
        let next = options.command_line.of_jump(&hops, &directive.origin)?;
        return Ok(Proxy::JumpHost(next));
    }
    let command = expand(directive, text, tokens, Use::ProxyCommand)?;
    Ok(match jump_host(directive, text, tokens) {
        Some(next) => Proxy::JumpHost(next),
        None => Proxy::Command(arguments(&command)),
    })
}

/// `ssh -W %h:%p bastion` is the old way to write ProxyJump. It then needs no program, and shares its connection.
fn jump_host(directive: &Directive, text: &str, tokens: &Tokens<'_>) -> Option<CommandLine> {
    if text.contains(|c| "|&;<>()$`*?{}#".contains(c)) {
        return None;
    }
    let words = shlex::split(text)?;
    let (program, words) = words.split_first()?;
    if !["ssh", "/usr/bin/ssh"].contains(&program.as_str()) {
        return None;
    }
    let expand = |word: &String| tokens.expand(word, Use::ProxyJump).ok();
    let words: Vec<String> = words.iter().map(expand).collect::<Option<_>>()?;
    let command_line = CommandLine::parse(&words, &directive.origin)?;
    let Tokens { host, port, .. } = tokens;
    let spellings = [format!("{host}:{port}"), format!("[{host}]:{port}")];
    let leads_to_host = spellings.contains(command_line.forwards_to.as_ref()?);
    leads_to_host.then_some(command_line)
}

/// A shell is started only for a command that needs one.
fn arguments(command: &str) -> Vec<String> {
    match route::proxy::split(command) {
        Ok(words) if !command.contains(['$', '`', '\\', '#']) => words,
        _ => vec!["/bin/sh".into(), "-c".into(), format!("exec {command}")],
    }
}
