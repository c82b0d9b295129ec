//! Tokens, members and their passes.

use std::collections::HashSet;

use muster_link::token_id;
use muster_proto::{Grant, Person, ReadmitRequest, Role, TokenRequest};

use super::{Ledger, Refusal, Reply};
use crate::wire::{EndPass, Enrol, Member, Renewed, Token};

/// For each member. One more sign-out ends all of its passes.
const MAX_ENDED_PASSES: usize = 256;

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
            .find(|member| !member.is_person() && member.public_key == public_key)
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
        let narrowed = (!grant.projects.is_empty()).then_some(Grant {
            role: grant.role,
            projects: grant.projects,
        });
        Ok(self.add_member(Member {
            name,
            role: grant.role,
            grants: narrowed.into_iter().collect(),
            scope: grant.scope,
            public_key: request.public_key,
            address: request.address,
            token: enrol.secret_hash,
            is_browser: request.is_browser && grant.role == Role::Viewer as i32,
            ..Member::default()
        }))
    }

    /// The provider's word on a person's name and groups replaces its earlier one.
    pub(super) fn sign_in(&mut self, person: Person) -> Reply {
        let mut members = self.records.members.values();
        let known = members.find(|member| member.is_person() && member.identity == person.identity);
        let id = match known {
            Some(member) if member.revoked || member.is_waiting => {
                return Err(Refusal::ShutOut(member.name.clone()));
            }
            Some(member) => member.id,
            None => self.add_member(Member {
                identity: person.identity,
                is_browser: true,
                ..Member::default()
            }),
        };
        let mut member = self.records.members.remove(&id).unwrap_or_default();
        member.name = self.free_name(&person.name);
        let roles = person.grants.iter().map(Grant::role);
        member.set_role(roles.max_by_key(|role| role.rank()).unwrap_or_default());
        if person.grants.is_empty() {
            member.pass_generation += 1;
        }
        member.grants = person.grants;
        self.records.members.insert(id, member);
        Ok(id)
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
        let is_last = self.members_in(role).all(|other| {
            other.id == id || other.is_waiting || other.is_person() || !other.grants.is_empty()
        });
        if matches!(role, Role::Admin | Role::Controller) && is_last {
            let name = name.to_owned();
            return Err(Refusal::LastOfRole { name, role });
        }
        self.records.members.entry(id).and_modify(|member| {
            member.revoked = true;
            // A person can be readmitted, and the passes stay ended then.
            member.pass_generation += u64::from(member.is_person());
        });
        Ok(id)
    }

    /// For a ledger that may lack the latest revocations.
    pub(crate) fn suspend_members(&mut self) {
        self.void_tokens();
        for member in self.records.members.values_mut() {
            member.is_waiting = !member.revoked && member.role() != Role::Controller;
            member.pass_generation += 1;
        }
    }

    /// Also for an enrolment that is tried again. A browser has nothing but what its token got it.
    pub(super) fn void_tokens(&mut self) {
        self.records.tokens.clear();
        for member in self.records.members.values_mut() {
            member.token.clear();
            member.revoked |= member.is_browser && !member.is_person();
        }
    }

    pub(super) fn readmit(&mut self, request: &ReadmitRequest) -> Reply {
        let is_member = |name: &String| {
            let mut members = self.records.members.values();
            members.any(|member| member.name == *name && (!member.revoked || member.is_person()))
        };
        if let Some(unknown) = request.names.iter().find(|name| !is_member(name)) {
            return Err(Refusal::NoMember(unknown.clone()));
        }
        for member in self.records.members.values_mut() {
            if member.is_readmitted_by(request) {
                member.is_waiting = false;
                member.revoked = false;
            }
        }
        Ok(0)
    }

    pub(super) fn end_pass(&mut self, pass: EndPass, now_ms: i64) -> Reply {
        if let Some(member) = self.records.members.get_mut(&pass.member) {
            member
                .ended_passes
                .retain(|&expires_ms| expires_ms > now_ms);
            member.ended_passes.push(pass.expires_ms);
            if member.ended_passes.len() > MAX_ENDED_PASSES {
                member.ended_passes.clear();
                member.pass_generation += 1;
            }
            // It can get no other pass, and its name is free for the next token.
            member.revoked |= member.is_browser && !member.is_person();
        }
        Ok(0)
    }
}

impl Member {
    /// Whether it signs in through the identity provider.
    pub(crate) fn is_person(&self) -> bool {
        !self.identity.is_empty()
    }

    /// A revoked person has no new token to come back with, and so can be readmitted, by name.
    pub(super) fn is_readmitted_by(&self, request: &ReadmitRequest) -> bool {
        let is_named = request.names.contains(&self.name);
        match self.revoked {
            true => self.is_person() && is_named,
            false => self.is_waiting && (request.all || is_named),
        }
    }
}

impl Token {
    pub(crate) fn secret_hash(&self) -> &[u8] {
        self.grant.as_ref().map_or(&[], |grant| &grant.secret_hash)
    }
}
