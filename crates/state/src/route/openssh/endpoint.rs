//! From the options that apply to a server, to what the agent needs to log in there.

use std::time::Duration;

use muster_proto::{AddressFamily, Endpoint, OpenSshOptions, Unread};

use super::directive::Directive;
use super::keyword::Keyword;
use super::options::{Options, Role, expand};
use super::tokens::{Tokens, Use};
use super::{Invocation, local, unfollowed, unusable};
use crate::route::itinerary::{DEFAULT, Hop, Setting};

const USER_KNOWN_HOSTS: [&str; 2] = ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"];
const SYSTEM_KNOWN_HOSTS: [&str; 2] = ["/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"];

/// Notes each setting as it takes it.
struct Reader<'a> {
    options: &'a Options<'a>,
    tokens: &'a Tokens<'a>,
    settings: Vec<Setting>,
}

pub(super) fn hop(
    options: &Options<'_>,
    tokens: &Tokens<'_>,
    invocation: &Invocation,
) -> Result<Hop, Unread> {
    refuse_what_cannot_be_followed(options)?;
    let mut reader = Reader {
        options,
        tokens,
        settings: Vec::new(),
    };
    let mut endpoint = reader.address()?;
    let mut openssh = OpenSshOptions::default();
    reader.keys(&mut openssh, invocation)?;
    reader.host_keys(&mut openssh, invocation)?;
    reader.transport(&mut openssh)?;
    endpoint.openssh = Some(Box::new(openssh));

    let directives = options.directives.values().flatten();
    let unused = directives.filter(|it| it.keyword.is_unused());
    Ok(Hop {
        endpoint,
        settings: reader.settings,
        unused: unused.map(|it| setting(it, it.text())).collect(),
    })
}

pub(super) fn setting(directive: &Directive, value: impl ToString) -> Setting {
    Setting::new(directive.keyword.name(), value, &directive.origin)
}

/// None where it is not set, or is unlimited.
pub(super) fn connect_timeout(options: &Options<'_>) -> Result<Option<Duration>, Unread> {
    let Some(directive) = options.active(Keyword::ConnectTimeout) else {
        return Ok(None);
    };
    let mut text = directive.word()?.to_lowercase();
    if text.ends_with(|c: char| c.is_ascii_digit()) {
        text.push('s');
    }
    let timeout: Duration = (text.parse::<jiff::SignedDuration>())
        .and_then(Duration::try_from)
        .map_err(|_| directive.unusable("is not a time such as 30 or 1m"))?;
    Ok(Some(timeout).filter(|timeout| !timeout.is_zero()))
}

fn refuse_what_cannot_be_followed(options: &Options<'_>) -> Result<(), Unread> {
    let is_target = options.role == Role::Target;
    for directive in options.directives.values().flatten() {
        let problem = match directive.keyword {
            Keyword::RefuseConnection => {
                format!("RefuseConnection says {:?}", directive.text())
            }
            Keyword::BindInterface if !options.is_proxied() => {
                "muster cannot follow BindInterface, though it follows BindAddress".into()
            }
            Keyword::ProxyUseFdpass
                if directive.flag()? && options.active(Keyword::ProxyCommand).is_some() =>
            {
                "muster cannot follow ProxyUseFdpass".into()
            }
            Keyword::RemoteCommand if is_target && !directive.is("none") => {
                "with RemoteCommand, ssh runs no other command on the host".into()
            }
            Keyword::SessionType if is_target && !directive.is("default") => {
                "with this SessionType, ssh runs no command on the host".into()
            }
            Keyword::PubkeyAuthentication if directive.is("no") || directive.is("false") => {
                "PubkeyAuthentication is off, and muster logs in only with keys".into()
            }
            Keyword::PreferredAuthentications
                if !directive.word()?.split(',').any(|it| it == "publickey") =>
            {
                "PreferredAuthentications lacks publickey, and muster logs in only with keys".into()
            }
            _ => continue,
        };
        return Err(unfollowed(&directive.origin, problem));
    }
    Ok(())
}

impl Reader<'_> {
    fn note(&mut self, keyword: Keyword, value: impl ToString, fallback_origin: impl ToString) {
        self.settings.push(match self.options.get(keyword) {
            Some(directive) => setting(directive, value),
            None => Setting::new(keyword.name(), value, fallback_origin),
        });
    }

    fn address(&mut self) -> Result<Endpoint, Unread> {
        let Tokens {
            host, port, user, ..
        } = self.tokens;
        let command_line = self.options.command_line;
        let origin = &command_line.destination_origin;
        if user.is_empty() {
            return Err(unusable(
                origin,
                format!(
                    "no user is set for {}, and there is no default",
                    command_line.destination
                ),
            ));
        }
        self.settings
            .push(Setting::new("Host", &command_line.destination, origin));
        self.note(Keyword::HostName, host, DEFAULT);
        self.word(Keyword::CanonicalizeHostname)?;
        if let Some(domains) = self.options.get(Keyword::CanonicalDomains) {
            self.settings.push(setting(domains, domains.text()));
        }
        self.note(Keyword::Port, port, DEFAULT);
        self.note(Keyword::User, user, "--user, or your own name");
        self.word(Keyword::Tag)?;
        Ok(Endpoint {
            host: host.clone(),
            port: *port,
            user: user.clone(),
            ..Endpoint::default()
        })
    }

    fn keys(
        &mut self,
        openssh: &mut OpenSshOptions,
        invocation: &Invocation,
    ) -> Result<(), Unread> {
        if let Some(path) = &invocation.identity_file {
            openssh.identity_files = vec![path.clone()];
            openssh.identities_only = true;
            let name = Keyword::IdentityFile.name();
            self.settings.push(Setting::new(name, path, "--identity"));
        } else {
            openssh.identity_files = self.paths(Keyword::IdentityFile)?;
            if openssh.identity_files.is_empty() {
                self.note(Keyword::IdentityFile, "~/.ssh/id_*", DEFAULT);
            }
            if let Some(directive) = self.options.get(Keyword::IdentitiesOnly) {
                openssh.identities_only = directive.flag()?;
                self.settings.push(setting(directive, directive.text()));
            }
        }
        openssh.certificate_files = self.paths(Keyword::CertificateFile)?;
        openssh.identity_agent = self.path(Keyword::IdentityAgent)?;
        openssh.identity_agent.take_if(|it| it == "SSH_AUTH_SOCK");
        Ok(())
    }

    fn host_keys(
        &mut self,
        openssh: &mut OpenSshOptions,
        invocation: &Invocation,
    ) -> Result<(), Unread> {
        let alias = self.word(Keyword::HostKeyAlias)?;
        openssh.host_key_alias = alias.map(|alias| alias.to_lowercase());
        if let Some(path) = &invocation.known_hosts_file {
            openssh.known_hosts_files = vec![path.clone()];
            let name = Keyword::UserKnownHostsFile.name();
            self.settings
                .push(Setting::new(name, path, "--known-hosts"));
        } else {
            openssh.known_hosts_files = [
                self.known_hosts(Keyword::UserKnownHostsFile, USER_KNOWN_HOSTS)?,
                self.known_hosts(Keyword::GlobalKnownHostsFile, SYSTEM_KNOWN_HOSTS)?,
            ]
            .concat();
        }
        openssh.revoked_host_keys = self.path(Keyword::RevokedHostKeys)?;
        openssh
            .revoked_host_keys
            .take_if(|it| it.eq_ignore_ascii_case("none"));
        Ok(())
    }

    fn known_hosts(
        &mut self,
        keyword: Keyword,
        defaults: [&str; 2],
    ) -> Result<Vec<String>, Unread> {
        // This goes with turning the check off, which muster never does.
        let is_turned_off =
            |it: &&Directive| keyword == Keyword::UserKnownHostsFile && it.is("/dev/null");
        let Some(directive) = self.options.get(keyword).filter(|it| !is_turned_off(it)) else {
            let setting = Setting::new(keyword.name(), defaults.join(" "), DEFAULT);
            self.settings.push(setting);
            return Ok(defaults.map(str::to_owned).into());
        };
        let mut paths = Vec::new();
        for word in directive.words()? {
            match keyword {
                Keyword::UserKnownHostsFile => paths.push(self.expand_path(directive, word)?),
                _ => paths.push(word.clone()),
            }
        }
        self.settings.push(setting(directive, paths.join(" ")));
        paths.retain(|path| !path.eq_ignore_ascii_case("none"));
        Ok(paths)
    }

    fn transport(&mut self, openssh: &mut OpenSshOptions) -> Result<(), Unread> {
        if let Some(directive) = self.options.get(Keyword::AddressFamily) {
            openssh.set_address_family(directive.choice(&[
                ("any", AddressFamily::Any),
                ("inet", AddressFamily::Inet),
                ("inet6", AddressFamily::Inet6),
            ])?);
            self.settings.push(setting(directive, directive.text()));
        }
        openssh.bind_address = self.word(Keyword::BindAddress)?;
        self.word(Keyword::ConnectTimeout)?;
        openssh.kex_algorithms = self.word(Keyword::KexAlgorithms)?;
        openssh.host_key_algorithms = self.word(Keyword::HostKeyAlgorithms)?;
        openssh.ciphers = self.word(Keyword::Ciphers)?;
        openssh.macs = self.word(Keyword::MACs)?;
        openssh.pubkey_accepted_algorithms = self.word(Keyword::PubkeyAcceptedAlgorithms)?;
        openssh.ca_signature_algorithms = self.word(Keyword::CASignatureAlgorithms)?;
        Ok(())
    }

    fn word(&mut self, keyword: Keyword) -> Result<Option<String>, Unread> {
        let Some(directive) = self.options.get(keyword) else {
            return Ok(None);
        };
        let word = directive.word()?;
        self.settings.push(setting(directive, word));
        Ok(Some(word.to_owned()))
    }

    fn path(&mut self, keyword: Keyword) -> Result<Option<String>, Unread> {
        Ok(self.paths(keyword)?.pop())
    }

    fn paths(&mut self, keyword: Keyword) -> Result<Vec<String>, Unread> {
        let mut paths = Vec::new();
        for directive in self.options.all(keyword) {
            let path = self.expand_path(directive, directive.word()?)?;
            self.settings.push(setting(directive, &path));
            paths.push(path);
        }
        Ok(paths)
    }

    /// The user's own home stays `~`, so that an agent's maps can name the path.
    fn expand_path(&self, directive: &Directive, text: &str) -> Result<String, Unread> {
        let text = match text.strip_prefix("%d/") {
            Some(rest) => format!("~/{rest}"),
            None => text.to_owned(),
        };
        let path = expand(directive, &text, self.tokens, Use::Path)?;
        if self.options.local.is_some()
            && !path.starts_with("~/")
            && let Some((home, rest)) = local::split_home(&path)
        {
            return Ok(home.join(rest).display().to_string());
        }
        Ok(path)
    }
}
