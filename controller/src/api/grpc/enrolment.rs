//! Finding the leader, enrolling, and renewing.

use muster_link::{Certificate, sha256};
use muster_proto::enrolment_server::Enrolment;
use muster_proto::{
    Certificates, EnrolRequest, Enrolled, LocateRequest, Location, PROTOCOL, RenewRequest, Role,
};
use tonic::{Code, Request, Response, Status};

use super::{Services, caller, check_name, gate, internal};
use crate::access::authority;
use crate::store::{envelope, raft};
use crate::wire::command::Change;
use crate::wire::{Enrol, Member, Renewed};

#[tonic::async_trait]
impl Enrolment for Services {
    async fn locate(&self, request: Request<LocateRequest>) -> Result<Response<Location>, Status> {
        let protocol = request.get_ref().protocol;
        if protocol != PROTOCOL {
            // An agent outwaits what is unavailable, so it is back by itself once the versions agree.
            let is_agent = caller(&request).is_ok_and(|member| member.role() == Role::Agent);
            let code = if is_agent {
                Code::Unavailable
            } else {
                Code::FailedPrecondition
            };
            return Err(Status::new(code, gate::wrong_protocol(protocol)));
        }
        let role = caller(&request).map_or(Role::None, |member| member.role());
        let ledger = self.store.ledger.get();
        Ok(Response::new(Location {
            leads: self.dispatcher.leading().is_ok(),
            controllers: ledger
                .members_in(Role::Controller)
                .map(|member| member.address.clone())
                .collect(),
            authorities: ledger
                .authorities_for(role)
                .iter()
                .map(|der| sha256(der))
                .collect(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
        }))
    }

    async fn enrol(&self, request: Request<EnrolRequest>) -> Result<Response<Enrolled>, Status> {
        self.dispatcher.leading()?;
        let mut request = request.into_inner();
        let secret_hash = sha256(&std::mem::take(&mut request.secret));
        {
            // A voter has had its answer, and its used token must not fetch the cluster key again.
            let group = self
                .store
                .raft
                .as_ref()
                .map(raft::group)
                .unwrap_or_default();
            let is_voter = |member: &Member| group.get(&member.id).is_some_and(|it| it.is_voter);
            // Or anyone could fill the log with guesses.
            let ledger = self.store.ledger.get();
            if ledger
                .member_with_key(&request.public_key)
                .is_none_or(|member| member.token != secret_hash || is_voter(member))
            {
                ledger.usable_token(&secret_hash, self.store.clock.now_ms())?;
            }
        }
        check_name("name", &request.name)?;
        if rcgen::SubjectPublicKeyInfo::from_der(&request.public_key).is_err() {
            return Err(Status::invalid_argument("the public key cannot be parsed"));
        }
        if !request.address.is_empty() && envelope::recipient_key(&request.public_key).is_none() {
            return Err(Status::invalid_argument(
                "a controller's key must be on the curve P-384",
            ));
        }
        let is_address = |text: &str| {
            text.len() < 300 && text.chars().all(|c| c.is_ascii_graphic()) && text.contains(':')
        };
        if request.roles().any(|role| role == Role::Controller) != is_address(&request.address) {
            return Err(Status::invalid_argument(
                "a controller needs an address of the form HOST:PORT, and others have none",
            ));
        }

        let id = self
            .store
            .commit(Change::Enrol(Enrol {
                secret_hash,
                request: Some(request),
            }))
            .await?;
        let member = self.store.ledger.get().records.members[&id].clone();
        tracing::info!(name = member.name, role = %member.role(), "enrolled");
        let is_controller = member.role() == Role::Controller;
        Ok(Response::new(Enrolled {
            certificates: Some(self.certify(&member).await?),
            cluster_key: if is_controller {
                self.store.vault.keys().concat()
            } else {
                Vec::new()
            },
            id,
            name: member.name,
            role: member.role,
            scope: member.scope,
        }))
    }

    async fn renew(
        &self,
        request: Request<RenewRequest>,
    ) -> Result<Response<Certificates>, Status> {
        self.dispatcher.leading()?;
        self.certify(&caller(&request)?).await.map(Response::new)
    }
}

impl Services {
    async fn certify(&self, member: &Member) -> Result<Certificates, Status> {
        let certified = authority::certify(
            &self.store.vault,
            &self.store.ledger.get(),
            member,
            self.certificate_lifetime_seconds,
        );
        let certificates = certified.map_err(internal)?;
        let authority = sha256(&certificates.authorities[0]);
        let kept = Certificate::parse(&certificates.chain[0]).filter(|_| !member.is_browser);
        let certificate_expires_ms = kept.map_or(0, |certificate| certificate.not_after * 1000);
        self.store
            .commit(Change::Renewed(Renewed {
                member: member.id,
                authority,
                certificate_expires_ms,
            }))
            .await?;
        Ok(certificates)
    }
}
