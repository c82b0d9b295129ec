//! glewlwyd, an identity provider that Debian has, inside the lab.

use muster_lab::{Lab, Process, eventually};
use serde_json::{Value, json};

const PORT: u16 = 4593;
pub(super) const PASSWORD: &str = "a password for tests";

/// Puts its pages and its database in the folder `provider`, and makes its keys. `$1` is where it was unpacked.
const PREPARE: &str = r#"
mkdir provider && cd provider
cp -RL "$1/usr/share/glewlwyd/webapp" . 2>/dev/null || true
rm -rf webapp/config.json
cp "$1/usr/share/glewlwyd/templates/config.json" webapp/
sqlite3 database <"$1/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3"
openssl genrsa -out signing.key 2048
openssl rsa -in signing.key -pubout -out signing.pub
new='req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
openssl $new -subj /CN=authority -keyout authority.key -out authority.crt
openssl $new -subj /CN=provider -keyout tls.key -out tls.crt -CA authority.crt -CAkey authority.key \
  -addext subjectAltName=IP:127.0.0.2 -addext basicConstraints=CA:FALSE
"#;

pub(super) struct Provider<'a> {
    lab: &'a Lab,
    process: Option<Process>,
}

impl<'a> Provider<'a> {
    pub(super) fn origin() -> String {
        format!("https://127.0.0.2:{PORT}")
    }

    pub(super) fn issuer() -> String {
        format!("{}/api/oidc", Self::origin())
    }

    /// With the client `muster`, whose secret is in the file `client-secret`.
    pub(super) fn start(lab: &'a Lab, callback: &str) -> Self {
        let root = lab.tools().join("glewlwyd").display().to_string();
        lab.append("prepare-provider", PREPARE);
        lab.sh(&format!("sh -e prepare-provider {root} 2>&1"));
        lab.append("provider/settings", &settings(&root));
        let mut command = lab.program(&[], format!("{root}/usr/bin/glewlwyd").as_ref());
        command
            .env(
                "LD_LIBRARY_PATH",
                lab.sh(&format!("echo {root}/usr/lib/*-linux-gnu")).trim(),
            )
            .arg("--config-file=provider/settings");
        let provider = Self {
            lab,
            process: Some(Process::start(&mut command)),
        };
        eventually("the provider listens", || {
            !lab.sh(&format!("ss -Hltn sport = {PORT}")).is_empty()
        });

        provider.call(
            "POST",
            "auth/",
            json!({"username": "admin", "password": "password"}),
        );
        let groups = json!({"groups": {"multiple": true, "read": true, "write": true}});
        provider.call("PUT", "mod/user/database", json!({"module": "database", "name": "database", "order_rank": 0, "parameters": {"use-glewlwyd-connection": true, "data-format": groups}}));
        provider.call("PUT", "mod/user/database/reset", json!({}));
        provider.call(
            "PUT",
            "scope/openid",
            json!({"password_required": true, "password_max_age": 0, "scheme": {}}),
        );
        let parameters = json!({
            "iss": Self::issuer(), "jwt-type": "rsa", "jwt-key-size": "256",
            "key": lab.sh("cat provider/signing.key"), "cert": lab.sh("cat provider/signing.pub"), "jwks-show": true,
            "access-token-duration": 3600, "refresh-token-duration": 3600, "code-duration": 600,
            "auth-type-code-enabled": true, "auth-type-id-token-enabled": true, "auth-type-refresh-enabled": true,
            "pkce-allowed": true, "pkce-required": true, "secret-type": "public", "email-claim": "mandatory",
            "claims": [{"name": "groups", "user-property": "groups", "type": "string", "mandatory": true}],
        });
        provider.call(
            "POST",
            "mod/plugin/",
            json!({"module": "oidc", "name": "oidc", "parameters": parameters}),
        );
        lab.append("client-secret", "the-secret-of-the-client\r\n");
        provider.call("POST", "client/", json!({
            "client_id": "muster", "name": "muster", "confidential": true, "password": "the-secret-of-the-client", "enabled": true, "scope": [],
            "redirect_uri": [callback], "authorization_type": ["code"], "token_endpoint_auth_method": ["client_secret_basic"],
        }));
        provider
    }

    #[track_caller]
    fn call(&self, method: &str, path: &str, body: Value) {
        let url = format!("{}/api/{path}", Self::origin());
        let (status, answer) = super::curl(
            self.lab,
            &[
                "-k",
                "-b",
                "provider/jar",
                "-c",
                "provider/jar",
                "-X",
                method,
                "--json",
                &body.to_string(),
                &url,
            ],
        );
        assert_eq!(
            status,
            200,
            "{path}: {answer}\n{}",
            self.lab.sh("tail provider/log")
        );
    }

    pub(super) fn add_person(&self, name: &str, groups: &[&str]) {
        self.call("POST", "user/", person(name, groups));
    }

    pub(super) fn set_groups(&self, name: &str, groups: &[&str]) {
        self.call("PUT", &format!("user/{name}"), person(name, groups));
    }

    pub(super) fn stop(&mut self) {
        self.process = None;
    }
}

fn person(name: &str, groups: &[&str]) -> Value {
    json!({"username": name, "email": format!("{name}@muster.test"), "password": PASSWORD, "scope": ["openid", "g_profile"], "groups": groups, "enabled": true})
}

fn settings(root: &str) -> String {
    let modules = [
        ("user", "user"),
        ("client", "client"),
        ("user_auth_scheme", "scheme"),
        ("plugin", "plugin"),
        ("user_middleware", "user_middleware"),
    ];
    let modules = modules
        .map(|(kind, folder)| format!("{kind}_module_path=\"{root}/usr/lib/glewlwyd/{folder}\"\n"))
        .concat();
    let types = [
        ("html", "text/html"),
        ("css", "text/css"),
        ("js", "text/javascript"),
        ("json", "application/json"),
    ];
    let types = types
        .map(|(ending, kind)| format!("{{ extension=\".{ending}\"; mime_type=\"{kind}\"; }}"))
        .join(",");
    format!(
        r#"port={PORT}
bind_address="127.0.0.2"
external_url="{origin}"
api_prefix="api"
login_url="login.html"
static_files_path="provider/webapp/"
static_files_mime_types=({types})
log_mode="file"
log_file="provider/log"
log_level="DEBUG"
cookie_secure=1
use_secure_connection=true
secure_connection_key_file="provider/tls.key"
secure_connection_pem_file="provider/tls.crt"
hash_algorithm="SHA512"
database={{ type="sqlite3"; path="provider/database"; }}
{modules}"#,
        origin = Provider::origin()
    )
}
