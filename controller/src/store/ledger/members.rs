//! Tokens, members and the authorities that certify them.

use std::collections::HashSet;

use muster_link::{sha256, token_id};
use muster_proto::{Role, TokenRequest};

use super::{Ledger, Refusal, Reply};
use crate::wire::{Authority, Enrol, Member, Renewed, Token};

impl Ledger {
    /// Those who are not revoked.
    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        self.records
            .members
            .values()
            .filter(|member| !member.revoked)
    }

    pub(crate) fn members_in(&self, role: Role) -> impl Iterator<Item = &Member> {
        self.members().filter(move |member| member.role() == role)
    }

    /// Revoked or not.
    pub(crate) fn member_with_key(&self, public_key: &[u8]) -> Option<&Member> {
        self.records
            .members
            .values()
            .find(|member| member.public_key == public_key)
    }

    /// Their certificates, the signer's first.
    pub(crate) fn authorities(&self) -> Vec<Vec<u8>> {
        self.records
            .authorities
            .iter()
            .map(|authority| authority.certificate.clone())
            .collect()
    }

    fn signer(&self) -> Vec<u8> {
        self.records
            .authorities
            .first()
            .map(|authority| sha256(&authority.certificate))
            .unwrap_or_default()
    }

    pub(crate) fn is_on_old_authority(&self, member: &Member) -> bool {
        !member.is_browser && member.authority != self.signer()
    }

    /// The position of a token that would let someone in now.
    pub(crate) fn usable_token(&self, secret_hash: &[u8], now_ms: i64) -> Result<usize, Refusal> {
        match self
            .records
            .tokens
            .iter()
            .enumerate()
            .find(|(_, token)| token.secret_hash() == secret_hash)
        {
            None => Err(Refusal::UnknownToken),
            Some((_, token)) if token.used => Err(Refusal::UsedToken),
            Some((_, token)) if now_ms >= token.expires_ms => Err(Refusal::ExpiredToken),
            Some((position, _)) => Ok(position),
        }
    }

    pub(super) fn create_token(&mut self, grant: TokenRequest, now_ms: i64) -> Reply {
        if self
            .records
            .tokens
            .iter()
            .all(|token| token.secret_hash() != grant.secret_hash)
        {
            let expires_ms = now_ms + i64::from(grant.lifetime_seconds) * 1000;
            self.records.tokens.push(Token {
                grant: Some(grant),
                expires_ms,
                used: false,
            });
        }
        Ok(0)
    }

    pub(super) fn enrol(&mut self, enrol: Enrol, now_ms: i64) -> Reply {
        let request = enrol.request.unwrap_or_default();
        // The reply to an earlier try was lost. A public key is no secret, so the token must match too.
        if let Some(member) = self.member_with_key(&request.public_key) {
            return match member.token == enrol.secret_hash && !member.revoked {
                true => Ok(member.id),
                false => Err(Refusal::KeyTaken),
            };
        }
        let position = self.usable_token(&enrol.secret_hash, now_ms)?;
        let grant = self.records.tokens[position]
            .grant
            .clone()
            .unwrap_or_default();
        if !request.roles.contains(&grant.role) {
            return Err(Refusal::TokenForOtherRole(grant.role()));
        }
        if let Some(other) = self
            .members_in(Role::Controller)
            .find(|other| other.address == request.address)
        {
            return Err(Refusal::AddressTaken {
                address: request.address,
                holder: other.name.clone(),
            });
        }

        let wanted = if grant.name.is_empty() {
            request.name
        } else {
            grant.name
        };
        let name = self.free_name(&wanted);
        if name != wanted && !request.any_name {
            return Err(Refusal::NameTaken(wanted));
        }
        self.records.tokens[position].used = !grant.reusable;
        Ok(self.add_member(Member {
            name,
            role: grant.role,
            scope: grant.scope,
            public_key: request.public_key,
            address: request.address,
            token: enrol.secret_hash,
            is_browser: request.is_browser && grant.role == Role::Viewer as i32,
            ..Member::default()
        }))
    }

    /// `wanted`, with a number after it if it is taken.
    pub(crate) fn free_name(&self, wanted: &str) -> String {
        let taken: HashSet<&str> = self.members().map(|member| member.name.as_str()).collect();
        let mut names = [wanted.to_owned()]
            .into_iter()
            .chain((2..).map(|number| format!("{wanted}-{number}")));
        names
            .find(|name| !taken.contains(name.as_str()))
            .unwrap_or_default()
    }

    pub(crate) fn add_member(&mut self, member: Member) -> u64 {
        self.records.last_member += 1;
        let id = self.records.last_member;
        self.records.members.insert(
            id,
            Member {
                id,
                authority: self.signer(),
                ..member
            },
        );
        id
    }

    pub(super) fn note_renewal(&mut self, renewed: Renewed) -> Reply {
        if let Some(member) = self.records.members.get_mut(&renewed.member) {
            member.authority = renewed.authority;
            member.certificate_expires_ms = renewed.certificate_expires_ms;
        }
        Ok(0)
    }

    pub(super) fn revoke(&mut self, name: &str) -> Reply {
        if self
            .records
            .tokens
            .extract_if(.., |token| token_id(token.secret_hash()) == name)
            .count()
            > 0
        {
            return Ok(0);
        }
        let Some((id, role)) = self
            .members()
            .find(|member| member.name == name)
            .map(|it| (it.id, it.role()))
        else {
            return match self
                .records
                .members
                .values()
                .any(|member| member.name == name)
            {
                true => Ok(0),
                false => Err(Refusal::NoMember(name.to_owned())),
            };
        };
        if matches!(role, Role::Admin | Role::Controller) && self.members_in(role).count() == 1 {
            let name = name.to_owned();
            return Err(Refusal::LastOfRole { name, role });
        }
        self.records
            .members
            .entry(id)
            .and_modify(|member| member.revoked = true);
        Ok(id)
    }

    /// Starting twice is starting once.
    pub(super) fn start_rotation(&mut self, authority: Authority) -> Reply {
        if self.records.authorities.len() == 1 {
            self.records.authorities.insert(0, authority);
        }
        Ok(0)
    }

    pub(super) fn finish_rotation(&mut self, force: bool) -> Reply {
        // Forcing a controller out could cost the quorum.
        let blocks = |member: &&Member| {
            self.is_on_old_authority(member) && (!force || member.role() == Role::Controller)
        };
        let behind: Vec<String> = self
            .members()
            .filter(blocks)
            .map(|member| member.name.clone())
            .collect();
        if self.records.authorities.len() > 1 && !behind.is_empty() {
            return Err(Refusal::NotRenewed(behind));
        }
        self.records.authorities.truncate(1);
        for authority in &mut self.records.authorities {
            authority.bridge.clear();
        }
        Ok(0)
    }
}

impl Token {
    pub(crate) fn secret_hash(&self) -> &[u8] {
        self.grant.as_ref().map_or(&[], |grant| &grant.secret_hash)
    }
}
