//! The binary against the simulated GitHub, through the real HTTP client.

mod faults;
mod gates;
mod landing;
mod setup;
mod stacks;
mod sweep;
mod tls;
mod tokens;
mod waits;
mod whole;
mod workflow;

use crate::support::Hub;

mod switches_on {
    crate::journeys!(super::Hub::switched(true));
    crate::forge_contract!(super::Hub::switched(true));
}

mod switches_off {
    crate::journeys!(super::Hub::switched(false));
    crate::forge_contract!(super::Hub::switched(false));
}
