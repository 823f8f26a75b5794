//! A TCP relay whose connections can be cut, or can first lose what comes back over them.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

pub(super) struct Wire {
    pub(super) port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    open: Mutex<Vec<Arc<TcpStream>>>,
    deaf: AtomicBool,
}

impl Wire {
    /// With several ports it is a load balancer, which tries them in turn.
    pub(super) fn to(mut ports: Vec<u16>) -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<State>::default());
        let wire = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                ports.rotate_left(1);
                let Some(far) = ports.iter().find_map(|&port| TcpStream::connect(("127.0.0.1", port)).ok()) else {
                    continue;
                };
                let (near, far) = (Arc::new(near), Arc::new(far));
                let mut open = state.open.lock().unwrap();
                open.retain(|stream| Arc::strong_count(stream) > 1);
                open.extend([near.clone(), far.clone()]);
                relay(near.clone(), far.clone(), Arc::default());
                relay(far, near, state.clone());
            }
        });
        wire
    }

    /// Requests still arrive and take effect, but their replies are lost.
    pub(super) fn deafen(&self) {
        self.state.deaf.store(true, Ordering::Relaxed);
    }

    pub(super) fn cut(&self) {
        self.state.open.lock().unwrap().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        self.state.deaf.store(false, Ordering::Relaxed);
    }
}

fn relay(from: Arc<TcpStream>, to: Arc<TcpStream>, state: Arc<State>) {
    thread::spawn(move || {
        to.set_nodelay(true).ok();
        // TCP never delivers what follows a gap.
        let (mut buffer, mut has_gap) = (vec![0; 64 << 10], false);
        while let Ok(count @ 1..) = (&*from).read(&mut buffer) {
            has_gap |= state.deaf.load(Ordering::Relaxed);
            if !has_gap && (&*to).write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    });
}
