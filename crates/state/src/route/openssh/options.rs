//! The options that apply to one server, as far as they have been read.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;
use std::rc::Rc;

use muster_proto::Unread;

use super::command_line::CommandLine;
use super::directive::Directive;
use super::keyword::Keyword;
use super::local::Local;
use super::tokens::{Tokens, Use};
use crate::route::address::Address;
use crate::route::address::parse_port;

/// ssh's own limit.
const MAX_KEY_FILES: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Target,
    JumpHost,
}

pub(super) struct Options<'a> {
    pub command_line: &'a CommandLine,
    pub role: Role,
    pub default_user: Option<&'a str>,
    pub local: Option<&'a Local>,
    /// The host name, once the first pass has settled it.
    pub settled_host: Option<String>,
    /// The first ssh_config that had a say in the route.
    pub deciding_config: Option<String>,
    pub directives: BTreeMap<Keyword, Vec<Rc<Directive>>>,
}

impl<'a> Options<'a> {
    pub(super) fn new(
        command_line: &'a CommandLine,
        role: Role,
        default_user: Option<&'a str>,
        local: Option<&'a Local>,
    ) -> Self {
        Self {
            command_line,
            role,
            default_user,
            local,
            settled_host: None,
            deciding_config: None,
            directives: BTreeMap::new(),
        }
    }

    pub(super) fn all(&self, keyword: Keyword) -> &[Rc<Directive>] {
        self.directives.get(&keyword).map_or(&[], Vec::as_slice)
    }

    pub(super) fn get(&self, keyword: Keyword) -> Option<&Directive> {
        self.all(keyword).first().map(Rc::as_ref)
    }

    /// Unless its value is `none`.
    pub(super) fn active(&self, keyword: Keyword) -> Option<&Directive> {
        self.get(keyword).filter(|directive| !directive.is("none"))
    }

    pub(super) fn would_take(&self, directive: &Directive) -> bool {
        match directive.keyword {
            Keyword::ProxyJump => {
                self.get(Keyword::ProxyJump).is_none() && self.get(Keyword::ProxyCommand).is_none()
            }
            // `ProxyJump none` leaves room for one.
            Keyword::ProxyCommand => {
                self.active(Keyword::ProxyJump).is_none()
                    && self.get(Keyword::ProxyCommand).is_none()
            }
            keyword if keyword.accumulates() => {
                let mut earlier = self.all(keyword).iter();
                !earlier.any(|it| it.has_same_value(directive))
            }
            keyword => self.get(keyword).is_none(),
        }
    }

    pub(super) fn take(&mut self, directive: &Rc<Directive>) -> Result<(), Unread> {
        let taken = self.directives.entry(directive.keyword).or_default();
        if taken.len() == MAX_KEY_FILES {
            return Err(directive.unusable(format!("is given more than {MAX_KEY_FILES} times")));
        }
        taken.push(directive.clone());
        Ok(())
    }

    pub(super) fn host(&self) -> Result<String, Unread> {
        let name = &self.command_line.destination;
        match (&self.settled_host, self.get(Keyword::HostName)) {
            (Some(host), _) => Ok(host.clone()),
            (None, None) => Ok(name.clone()),
            (None, Some(directive)) => {
                let tokens = Tokens {
                    host: name.clone(),
                    ..Tokens::default()
                };
                expand(directive, directive.word()?, &tokens, Use::HostName)
            }
        }
    }

    pub(super) fn port(&self) -> Result<u32, Unread> {
        let Some(directive) = self.get(Keyword::Port) else {
            return Ok(22);
        };
        parse_port(directive.word()?)
            .map_err(|_| directive.unusable("is not a whole number from 1 to 65535"))
    }

    /// With its tokens still in it, as `Match user` sees it. Empty if there is none.
    pub(super) fn user(&self) -> Result<&str, Unread> {
        match self.get(Keyword::User) {
            Some(directive) => directive.word(),
            None => Ok(self.default_user.unwrap_or_default()),
        }
    }

    pub(super) fn is_proxied(&self) -> bool {
        self.active(Keyword::ProxyJump).is_some() || self.active(Keyword::ProxyCommand).is_some()
    }

    /// As a `Match` or an `Include` sees them.
    pub(super) fn tokens_so_far(&self) -> Result<Tokens<'a>, Unread> {
        let host = self.host()?;
        let alias = self.get(Keyword::HostKeyAlias).map(Directive::text);
        let hops = self.active(Keyword::ProxyJump).map(Directive::text);
        let last_hop = hops.as_deref().and_then(|hops| hops.rsplit(',').next());
        let jump_host = last_hop.and_then(|hop| Address::parse(hop).ok());
        Ok(Tokens {
            original_host: &self.command_line.destination,
            port: self.port()?,
            user: self.user()?.to_owned(),
            host_key_alias: alias.unwrap_or_else(|| host.clone()),
            jump_host: jump_host.map(|it| it.host.to_owned()).unwrap_or_default(),
            local: self.local,
            host,
        })
    }

    /// As they are once everything is read.
    pub(super) fn final_tokens(&self) -> Result<Tokens<'a>, Unread> {
        let mut tokens = self.tokens_so_far()?;
        tokens.host_key_alias = match self.get(Keyword::HostKeyAlias) {
            Some(alias) => alias.word()?.to_lowercase(),
            None => tokens.original_host.to_owned(),
        };
        if let Some(user) = self.get(Keyword::User) {
            tokens.user = expand(user, &tokens.user, &tokens, Use::User)?;
        }
        Ok(tokens)
    }
}

/// `text` is all or part of the directive's value.
pub(super) fn expand(
    directive: &Directive,
    text: &str,
    tokens: &Tokens<'_>,
    usage: Use,
) -> Result<String, Unread> {
    if directive.is_literal {
        return Ok(text.to_owned());
    }
    let expanded = tokens.expand(text, usage);
    expanded.map_err(|problem| directive.unusable(problem))
}

/// A name in lower case, or an IPv6 address in its short form. The name of an interface keeps its case.
pub(super) fn normalise(host: &str) -> String {
    let (address, interface) = host.split_at(host.find('%').unwrap_or(host.len()));
    match address.parse::<Ipv6Addr>() {
        Ok(address) => format!("{address}{interface}"),
        Err(_) => host.to_lowercase(),
    }
}
