//! The keywords of ssh_config, as of OpenSSH 10.6, with those that Debian, Red Hat and Apple add.

macro_rules! keywords {
    ($($name:ident)*) => {
        /// Those that muster follows, refuses or mentions, as the manual spells them.
        #[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
        pub(super) enum Keyword {
            $($name),*
        }

        impl Keyword {
            const ALL: &[Self] = &[$(Self::$name),*];

            pub(super) fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name)),*
                }
            }
        }
    };
}

keywords! {
    AddressFamily BindAddress BindInterface CanonicalDomains CanonicalizeFallbackLocal
    CanonicalizeHostname CanonicalizeMaxDots CanonicalizePermittedCNAMEs CASignatureAlgorithms
    CertificateFile Ciphers ConnectTimeout GlobalKnownHostsFile HostKeyAlgorithms HostKeyAlias
    HostName IdentitiesOnly IdentityAgent IdentityFile IgnoreUnknown KexAlgorithms
    KnownHostsCommand MACs NoHostAuthenticationForLocalhost PKCS11Provider Port
    PreferredAuthentications ProxyCommand ProxyJump ProxyUseFdpass PubkeyAcceptedAlgorithms
    PubkeyAuthentication RefuseConnection RemoteCommand RequiredRSASize RevokedHostKeys
    SessionType SetEnv StrictHostKeyChecking Tag User UserKnownHostsFile VerifyHostKeyDNS
}

const OLD_NAMES: [(&str, Keyword); 4] = [
    ("dsaauthentication", Keyword::PubkeyAuthentication),
    ("identityfile2", Keyword::IdentityFile),
    ("pubkeyacceptedkeytypes", Keyword::PubkeyAcceptedAlgorithms),
    ("smartcarddevice", Keyword::PKCS11Provider),
];

/// They concern terminals, forwarding, logging, tuning or other ways to log in.
const IRRELEVANT: &str = "\
    addkeystoagent afstokenpassing applemultipath batchmode challengeresponseauthentication \
    channeltimeout checkhostip cipher clearallforwardings compression compressionlevel \
    connectionattempts controlmaster controlpath controlpersist dynamicforward \
    enableescapecommandline enablesshkeysign escapechar exitonforwardfailure fallbacktorsh \
    fingerprinthash forkafterauthentication forwardagent forwardx11 forwardx11timeout \
    forwardx11trusted gatewayports globalknownhostsfile2 gssapiauthentication \
    gssapiclientidentity gssapidelegatecredentials gssapikexalgorithms gssapikeyexchange \
    gssapirenewalforcesrekey gssapiserveridentity gssapitrustdns hashknownhosts \
    hostbasedacceptedalgorithms hostbasedauthentication hostbasedkeytypes ipqos \
    kbdinteractiveauthentication kbdinteractivedevices keepalive kerberosauthentication \
    kerberostgtpassing localcommand localforward loglevel logverbose numberofpasswordprompts \
    obscurekeystroketiming passwordauthentication permitlocalcommand permitremoteopen protocol \
    protocolkeepalives rekeylimit remoteforward requesttty rhostsauthentication \
    rhostsrsaauthentication rsaauthentication securitykeyprovider sendenv serveralivecountmax \
    serveraliveinterval setuptimeout skeyauthentication stdinnull streamlocalbindmask \
    streamlocalbindunlink syslogfacility tcpkeepalive tisauthentication tunnel tunneldevice \
    updatehostkeys useblacklistedkeys usekeychain useprivilegedport userknownhostsfile2 \
    useroaming usersh versionaddendum visualhostkey warnweakcrypto xauthlocation";

pub(super) fn is_irrelevant(word: &str) -> bool {
    IRRELEVANT
        .split(' ')
        .any(|known| known.eq_ignore_ascii_case(word))
}

impl Keyword {
    pub(super) fn parse(word: &str) -> Option<Self> {
        let names = Self::ALL.iter().map(|keyword| (keyword.name(), *keyword));
        let mut names = names.chain(OLD_NAMES);
        let (_, keyword) = names.find(|(name, _)| name.eq_ignore_ascii_case(word))?;
        Some(keyword)
    }

    /// Each line adds a value. For all others, the first line wins.
    pub(super) fn accumulates(self) -> bool {
        matches!(self, Self::IdentityFile | Self::CertificateFile)
    }

    /// Its value is the rest of the line, for a shell.
    pub(super) fn takes_a_command(self) -> bool {
        matches!(
            self,
            Self::ProxyCommand | Self::RemoteCommand | Self::KnownHostsCommand
        )
    }

    pub(super) fn decides_route(self) -> bool {
        matches!(
            self,
            Self::HostName
                | Self::User
                | Self::Port
                | Self::ProxyJump
                | Self::ProxyCommand
                | Self::HostKeyAlias
                | Self::CanonicalDomains
        )
    }

    /// muster does without it, and `explain` says so.
    pub(super) fn is_unused(self) -> bool {
        matches!(
            self,
            Self::KnownHostsCommand
                | Self::NoHostAuthenticationForLocalhost
                | Self::PKCS11Provider
                | Self::RequiredRSASize
                | Self::SetEnv
                | Self::StrictHostKeyChecking
                | Self::VerifyHostKeyDNS
        )
    }
}
