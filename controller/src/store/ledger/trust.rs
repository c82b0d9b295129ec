//! The authorities, and replacing what a revoked controller knows.
//!
//! An authority whose key such a controller knows is *exposed*. Members stop trusting it when they
//! renew. Controllers still accept it from those whose keys they know, so that all can come and renew.

use muster_link::sha256;
use muster_proto::Role;

use super::{Ledger, Refusal, Reply};
use crate::wire::{Authority, LockOut, Member};

impl Ledger {
    /// Their certificates, the signer's first.
    pub(crate) fn authorities(&self) -> Vec<Vec<u8>> {
        let all = self.records.authorities.iter();
        all.map(|it| it.certificate.clone()).collect()
    }

    /// Those that are not exposed.
    pub(crate) fn sound_authorities(&self) -> Vec<Vec<u8>> {
        let all = self.records.authorities.iter();
        all.filter(|it| it.exposed_ms == 0)
            .map(|it| it.certificate.clone())
            .collect()
    }

    /// Those under which a member of `role` is to recognise controllers.
    pub(crate) fn authorities_for(&self, role: Role) -> Vec<Vec<u8>> {
        let is_any_behind = self
            .members_in(Role::Controller)
            .any(|it| self.is_on_old_authority(it));
        // The quorum may need one that has yet to hear of the new authority.
        if role == Role::Controller && is_any_behind {
            self.authorities()
        } else {
            self.sound_authorities()
        }
    }

    pub(super) fn signer(&self) -> Vec<u8> {
        self.records
            .authorities
            .first()
            .map(|authority| sha256(&authority.certificate))
            .unwrap_or_default()
    }

    pub(crate) fn is_on_old_authority(&self, member: &Member) -> bool {
        !member.is_browser && member.authority != self.signer()
    }

    pub(crate) fn is_rotating(&self) -> bool {
        self.sound_authorities().len() > 1
            || (self.records.authorities.len() > 1
                && self.members().any(|it| self.is_on_old_authority(it)))
    }

    /// Revoked controllers that know the cluster key.
    pub(crate) fn to_lock_out(&self) -> impl Iterator<Item = &Member> {
        let members = self.records.members.values();
        members.filter(|it| it.role() == Role::Controller && it.revoked && !it.is_locked_out)
    }

    /// Whether no other authority has come or gone since it was made.
    fn is_successor(&self, authority: &Authority) -> bool {
        authority.bridges.len() == self.records.authorities.len()
    }

    pub(super) fn lock_out(&mut self, lock_out: LockOut, now_ms: i64) -> Reply {
        let key = lock_out.key.unwrap_or_default();
        let authority = lock_out.authority.unwrap_or_default();
        let remaining = self.members_in(Role::Controller).map(|member| &member.id);
        if !remaining.eq(key.envelopes.keys()) || !self.is_successor(&authority) {
            return Err(Refusal::Overtaken);
        }
        // A token names the authority, so its secret could be coaxed out of whoever joins with it.
        self.void_tokens();
        let records = &mut self.records;
        for member in records.members.values_mut() {
            member.is_locked_out = member.revoked && member.role() == Role::Controller;
        }
        for earlier in &mut records.authorities {
            earlier.exposed_ms = now_ms;
        }
        records.authorities.insert(0, authority);
        records.new_keys.push(key);
        records.is_key_unsaved = true;
        Ok(0)
    }

    pub(super) fn note_key_export(&mut self, new_keys: u64) -> Reply {
        if new_keys == self.records.new_keys.len() as u64 {
            self.records.is_key_unsaved = false;
        }
        Ok(0)
    }

    /// Starting twice is starting once.
    pub(super) fn start_rotation(&mut self, authority: Authority) -> Reply {
        if self.sound_authorities().len() == 1 {
            if !self.is_successor(&authority) {
                return Err(Refusal::Overtaken);
            }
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
            authority.bridges.clear();
        }
        Ok(0)
    }
}
