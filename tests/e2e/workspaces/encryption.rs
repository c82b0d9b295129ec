//! States that OpenTofu encrypts, opened with the same settings.

use super::{assert_both_read, push};
use crate::lab;
use crate::plans::shell;

const METHOD: &str = "
method \"aes_gcm\" \"m\" {\n  keys = key_provider.pbkdf2.last\n}
state {\n  method = method.aes_gcm.m\n}
";

fn provider(name: &str, setting: &str) -> String {
    format!("key_provider \"pbkdf2\" \"{name}\" {{\n  iterations = 200000\n  {setting}\n}}\n")
}

#[test]
#[ignore = "needs the lab"]
fn tf_encryption_is_read_as_hcl() {
    let decoy = "# passphrase = \"a comment, and no passphrase\"\n";
    let chained = provider(
        "first",
        "passphrase = \"the first of a chain\"\nkey_length = 20",
    ) + &provider("last", "chain = key_provider.pbkdf2.first");
    for providers in [
        provider(
            "last",
            r#"passphrase = "tab\t quote\" \U0001F511 $${not} %%{one} e\u0301""#,
        ),
        provider(
            "last",
            "passphrase = <<-END\n    two lines of\n      a heredoc\n  END",
        ),
        decoy.repeat(5) + &chained,
    ] {
        let lab = lab();
        lab.append("settings", &format!("{providers}{METHOD}"));
        let variables = "TF_ENCRYPTION=\"$(cat settings)\"";
        push(&lab, variables, "sealed");
        lab.run("explain")
            .assert_fails("is encrypted with a passphrase");
        assert_both_read(&lab, variables, "sealed");
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_configurations_own_encryption_counts() {
    let lab = lab();
    let provider = provider("last", "passphrase = local.passphrase");
    lab.append(
        "main.tf",
        &format!(
            "variable \"secret\" {{}}\nlocals {{\n  passphrase = \"sixteen letters ${{var.secret}}\"\n}}\n\
             terraform {{\nencryption {{\n{provider}{METHOD}}}\n}}\n"
        ),
    );
    push(&lab, "TF_VAR_secret=hunter2", "sealed");
    assert_both_read(&lab, "TF_VAR_secret=hunter2", "sealed");
    lab.run("explain").assert_fails("set TF_VAR_secret");
    // A plan holds the state, so it is not written in plain text for want of the passphrase.
    shell(&lab, "muster plan - --out p <pushed").assert_fails("the plan cannot be encrypted");
}
