//! Passes for the web page and its API: a member's id and an expiry, signed with the cluster key.
//!
//! Any controller can check one, and signing out or revoking the member ends it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use muster_proto::Pass;
use ring::hmac;

use crate::store::ledger::Ledger;
use crate::store::vault::Vault;
use crate::wire::Member;

const PREFIX: &str = "musterpass1.";

pub(crate) fn issue(vault: &Vault, member: &Member, expires_ms: i64) -> Pass {
    let claim = [member.id.to_be_bytes(), expires_ms.to_be_bytes()].concat();
    let signature = hmac::sign(&vault.pass_key(), &signed_bytes(&claim, member));
    let text = format!(
        "{PREFIX}{}",
        BASE64_URL_SAFE_NO_PAD.encode([claim.as_slice(), signature.as_ref()].concat())
    );
    Pass { text, expires_ms }
}

/// What a form must carry along with `pass`. No other site can work it out.
pub(crate) fn form_token(vault: &Vault, pass: &str) -> String {
    hex::encode(hmac::sign(
        &vault.pass_key(),
        format!("form {pass}").as_bytes(),
    ))
}

pub(crate) fn is_form_token(vault: &Vault, pass: &str, token: &str) -> bool {
    let token = hex::decode(token).unwrap_or_default();
    hmac::verify(&vault.pass_key(), format!("form {pass}").as_bytes(), &token).is_ok()
}

fn signed_bytes(claim: &[u8], member: &Member) -> Vec<u8> {
    let mut bytes = [claim, &member.public_key].concat();
    // Passes from before there were generations are of the first.
    if member.pass_generation > 0 {
        bytes.extend(member.pass_generation.to_be_bytes());
    }
    bytes
}

/// The pass's holder and its expiry, or why it is refused.
pub(crate) fn verify(
    vault: &Vault,
    ledger: &Ledger,
    text: &str,
    now_ms: i64,
) -> Result<(Member, i64), &'static str> {
    let genuine = || {
        let bytes = BASE64_URL_SAFE_NO_PAD
            .decode(text.strip_prefix(PREFIX)?)
            .ok()?;
        let (claim, signature) = bytes.split_first_chunk::<16>()?;
        let member = ledger
            .records
            .members
            .get(&u64::from_be_bytes(*claim.first_chunk()?))?;
        hmac::verify(&vault.pass_key(), &signed_bytes(claim, member), signature).ok()?;
        Some((member, i64::from_be_bytes(*claim.last_chunk()?)))
    };
    match genuine().filter(|(member, _)| member.role().rank().is_some()) {
        None => {
            Err("That is no pass of this cluster, or it is cut off. `muster sign-in` prints one.")
        }
        Some((member, expires_ms)) if member.ended_passes.contains(&expires_ms) => {
            Err("That pass was signed out. `muster sign-in` prints a new one.")
        }
        Some((member, _)) if member.revoked => Err("The holder of that pass has been revoked."),
        Some((_, expires_ms)) if now_ms >= expires_ms => {
            Err("That pass has expired. `muster sign-in` prints a new one.")
        }
        Some((member, expires_ms)) => Ok((member.clone(), expires_ms)),
    }
}

#[cfg(test)]
mod tests {
    use muster_proto::Role;

    use super::*;
    use crate::wire::command::Change;
    use crate::wire::{Command, EndPass};

    #[test]
    fn any_number_of_ended_passes_stay_ended_in_bounded_room() {
        let (vault, mut ledger) = (Vault::new([1; 32]), Ledger::default());
        let member = ledger.add_member(Member {
            role: Role::Viewer.into(),
            ..Member::default()
        });
        let mut ended = Vec::new();
        for expires_ms in 1..1000 {
            let pass = issue(&vault, &ledger.records.members[&member], expires_ms).text;
            assert!(verify(&vault, &ledger, &pass, 0).is_ok());
            let change = Some(Change::EndPass(EndPass { member, expires_ms }));
            ledger
                .apply(Command {
                    change,
                    ..Command::default()
                })
                .unwrap();
            assert!(ledger.records.members[&member].ended_passes.len() <= 256);
            ended.push(pass);
        }
        assert!(
            ended
                .iter()
                .all(|pass| verify(&vault, &ledger, pass, 0).is_err())
        );
    }

    #[test]
    fn only_a_whole_and_current_pass_of_a_present_user_counts() {
        let (vault, mut ledger) = (Vault::new([1; 32]), Ledger::default());
        let [viewer, agent] = [Role::Viewer, Role::Agent].map(|role| {
            ledger.add_member(Member {
                role: role.into(),
                ..Member::default()
            })
        });
        let [pass, of_agent] =
            [viewer, agent].map(|id| issue(&vault, &ledger.records.members[&id], 10).text);
        let holder = |text: &str, now_ms| {
            verify(&vault, &ledger, text, now_ms)
                .ok()
                .map(|(member, _)| member.id)
        };
        assert_eq!(
            [holder(&pass, 9), holder(&pass, 10), holder(&of_agent, 9)],
            [Some(viewer), None, None]
        );
        for position in 0..pass.len() {
            let other = if pass[position..].starts_with('A') {
                "Q"
            } else {
                "A"
            };
            assert_eq!(
                holder(
                    &[&pass[..position], other, &pass[position + 1..]].concat(),
                    9
                ),
                None
            );
            assert_eq!(holder(&pass[..position], 9), None);
        }
        assert!(verify(&Vault::new([2; 32]), &ledger, &pass, 9).is_err());
        ledger
            .records
            .members
            .entry(viewer)
            .and_modify(|member| member.revoked = true);
        assert!(verify(&vault, &ledger, &pass, 9).is_err());
    }
}
