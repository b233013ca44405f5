//! Where runs are spooled. A sandbox may allow writing only to the project, or only to a temporary directory. The
//! project comes first, since that directory may be the sandbox's own, which nobody outside it knows or sees.

use alloc::{format, vec::Vec};

use crate::{
    engine::{
        effect::{Base, IoResult, Kind, Place, Stat, ask},
        hash::Hash,
        task::Context,
    },
    project::Scope,
    store::layout::{self, SPOOLS_PREFIX},
};

/// In the order in which they are tried. Each store has its own, and only an engine that was granted `/` can write to them.
pub fn outside(cx: &Context, scope: &Scope) -> Vec<Place> {
    let machine = &cx.tuning().machine;
    let has_top = cx.settings().roots.first().is_some_and(|root| root.real.is_empty());
    let top = Place::at(if has_top { Base::Root(0) } else { Base::Machine });
    let name = format!("{SPOOLS_PREFIX}{:.8}", Hash::of(machine.store.as_bytes()));
    let projects =
        scope.home.iter().map(|home| &home.top.path).chain(&scope.directory).chain(cx.directories()).cloned();
    let mut places = Vec::new();
    for place in projects.chain(machine.temps.iter().cloned()).map(|parent| top.join(&parent).child(&name)) {
        if !places.contains(&place) {
            places.push(place);
        }
    }
    places
}

/// Anyone can make a directory of that name in `/tmp`, and would then choose what a run seems to have printed.
pub fn is_private(stat: &Stat) -> bool {
    stat.kind == Kind::Directory && stat.mode & 0o077 == 0
}

/// The store's, and those outside it that have been used and can be read.
pub async fn existing(cx: &Context, scope: &Scope) -> IoResult<Vec<Place>> {
    let (places, mut existing) = (outside(cx, scope), Vec::from([layout::spools()]));
    for (stat, place) in cx.ask(ask::Inspect { places: places.clone() }).await?.into_iter().zip(places) {
        if stat.is_ok_and(|stat| is_private(&stat)) && cx.names(&place).await.is_ok() {
            existing.push(place);
        }
    }
    Ok(existing)
}
