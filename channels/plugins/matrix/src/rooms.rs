//! Which room a chat is, which rooms are direct, and which invitations are taken.

use std::collections::HashSet;

use matrix_sdk::{
    Room, RoomMemberships, RoomState,
    ruma::{
        OwnedRoomId, OwnedUserId, RoomAliasId, RoomId, UserId,
        api::client::room::create_room::v3 as create,
        events::{InitialStateEvent, room::encryption::RoomEncryptionEventContent},
        room::JoinRule,
    },
};
use openclaw_channels::{Chat, ChatKind, Done, Error, ErrorKind};

use crate::{Bot, config::AutoJoin, error::sdk};

/// The one other member of a room that is a direct chat. A named room is a group unless it is marked as direct.
pub async fn peer(room: &Room) -> Result<Option<OwnedUserId>, Error> {
    let closed = matches!(room.join_rule(), None | Some(JoinRule::Invite));
    if !closed || room.active_members_count() > 2 || (room.name().is_some() && !room.is_direct().await.map_err(sdk)?) {
        return Ok(None);
    }
    Ok(<[_; 1]>::try_from(others(room).await?).ok().map(|[peer]| peer))
}

async fn others(room: &Room) -> Result<Vec<OwnedUserId>, Error> {
    let members = room.members(RoomMemberships::ACTIVE).await.map_err(sdk)?;
    Ok(members.iter().filter(|member| !member.is_account_user()).map(|member| member.user_id().to_owned()).collect())
}

impl Bot {
    /// A target in the config may also be an alias or a person.
    pub async fn room(&self, chat: &Chat) -> Result<Room, Error> {
        if chat.id.starts_with('@') {
            return self.direct_room(&chat.id).await;
        }
        let room =
            self.client.get_room(&self.room_id(&chat.id).await?).filter(|room| room.state() == RoomState::Joined);
        let room = room.ok_or_else(|| Error::permanent(format_args!("the bot is not in {}; invite it", chat.id)))?;
        if chat.kind == ChatKind::Direct && others(&room).await?.len() > 1 {
            return Err(Error::permanent("someone else has come into this direct chat"));
        }
        if self.is_barred(&room).await? {
            return Err(Error::permanent(format_args!("{} is encrypted, and `encryption` is false", chat.id)));
        }
        Ok(room)
    }

    pub async fn is_barred(&self, room: &Room) -> Result<bool, Error> {
        Ok(!self.config.encryption() && is_encrypted(room).await?)
    }

    pub async fn open_direct(&self, user: &str) -> Result<Done, Error> {
        let id = self.direct_room(user).await?.room_id().to_string();
        Ok(Done::Chat { chat: Chat { kind: ChatKind::Direct, id, thread: None } })
    }

    async fn direct_room(&self, user: &str) -> Result<Room, Error> {
        let wrong = |_| Error::permanent(format_args!("expected a whole id such as \"@me:example.org\", not {user:?}"));
        let user = UserId::parse(user).map_err(wrong)?;
        let _alone = self.opening.lock().await;
        let mut rooms = self.client.joined_rooms();
        // One that they have joined comes before one that they were only invited to.
        rooms.sort_by_key(|room| std::cmp::Reverse(room.joined_members_count()));
        for room in rooms {
            if peer(&room).await?.as_ref() == Some(&user) && !self.is_barred(&room).await? {
                return Ok(room);
            }
        }
        let mut request = create::Request::new();
        request.invite = vec![user];
        request.is_direct = true;
        request.preset = Some(create::RoomPreset::TrustedPrivateChat);
        if self.config.encryption() {
            let encryption = RoomEncryptionEventContent::with_recommended_defaults();
            request.initial_state = vec![InitialStateEvent::with_empty_state_key(encryption).to_raw_any()];
        }
        self.client.create_room(request).await.map_err(sdk)
    }

    async fn room_id(&self, name: &str) -> Result<OwnedRoomId, Error> {
        match RoomAliasId::parse(name) {
            Ok(alias) => Ok(self.client.resolve_room_alias(&alias).await.map_err(sdk)?.room_id),
            Err(_) => RoomId::parse(name).map_err(|_| Error::permanent(format_args!("{name:?} is not a room id"))),
        }
    }

    /// `settled` holds the open invitations that need no second look.
    pub async fn answer_invitations(&self, settled: &mut HashSet<OwnedRoomId>) {
        let invited = self.client.invited_rooms();
        settled.retain(|id| invited.iter().any(|room| room.room_id() == id));
        for room in invited {
            if !settled.contains(room.room_id())
                && let Err(error) = self.join(&room).await
            {
                eprintln!("not joining {}: {error}", room.room_id());
                settled.extend((error.kind == ErrorKind::Permanent).then(|| room.room_id().to_owned()));
            }
        }
    }

    async fn join(&self, room: &Room) -> Result<(), Error> {
        let inviter = room.invite_details().await.map_err(Error::permanent)?.inviter_id;
        let welcome = match self.config.auto_join {
            AutoJoin::Always => true,
            AutoJoin::Allowlist => self.is_listed(room, &inviter).await?,
            AutoJoin::Off => false,
        };
        if !welcome {
            return Err(Error::permanent(format_args!("`autoJoin` does not cover this invitation from {inviter}")));
        }
        // The SDK marks it after the join, by when the first message would have been taken for a group's.
        if room.name().is_some() && room.direct_targets().is_empty() && room.is_direct().await.map_err(sdk)? {
            self.client.account().mark_as_dm(room.room_id(), &[inviter]).await.map_err(sdk)?;
        }
        room.join().await.map_err(sdk)
    }

    /// An alias is looked up, since a room can claim any.
    async fn is_listed(&self, room: &Room, inviter: &UserId) -> Result<bool, Error> {
        let list = &self.config.auto_join_allowlist;
        if list.iter().any(|entry| ["*", inviter.as_str(), room.room_id().as_str()].contains(&&**entry)) {
            return Ok(true);
        }
        for alias in list.iter().filter(|entry| entry.starts_with('#')) {
            match self.room_id(alias).await {
                Ok(id) if id == room.room_id() => return Ok(true),
                Err(error) if error.kind != ErrorKind::Permanent => return Err(error),
                _ => {}
            }
        }
        Ok(false)
    }
}

pub async fn is_encrypted(room: &Room) -> Result<bool, Error> {
    Ok(room.latest_encryption_state().await.map_err(sdk)?.is_encrypted())
}
