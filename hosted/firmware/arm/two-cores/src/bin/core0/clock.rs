//! The driver's [`Timer`], on SysTick.

use core::cell::RefCell;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use cortex_m::interrupt::{self, Mutex};
use cortex_m::peripheral::{SYST, syst::SystClkSource};
use lapwing::domain::Timer;

const CORE_HZ: u32 = 20_000_000;
const TICK_HZ: u32 = 100;
const TICK: Duration = Duration::from_micros(1_000_000 / TICK_HZ as u64);

struct State {
    now: Duration,
    alarm: Option<(Duration, Waker)>,
}

static STATE: Mutex<RefCell<State>> =
    Mutex::new(RefCell::new(State { now: Duration::ZERO, alarm: None }));

fn with_state<R>(action: impl FnOnce(&mut State) -> R) -> R {
    interrupt::free(|section| action(&mut STATE.borrow(section).borrow_mut()))
}

/// A clock with one alarm.
pub struct Clock(());

impl Clock {
    pub fn start(mut systick: SYST) -> Self {
        systick.set_clock_source(SystClkSource::Core);
        systick.set_reload(CORE_HZ / TICK_HZ - 1);
        systick.clear_current();
        systick.enable_interrupt();
        systick.enable_counter();
        Self(())
    }
}

impl Timer for Clock {
    fn now(&mut self) -> Duration {
        with_state(|state| state.now)
    }

    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Duration) -> Poll<()> {
        with_state(|state| {
            if state.now >= deadline {
                return Poll::Ready(());
            }
            state.alarm = Some((deadline, cx.waker().clone()));
            Poll::Pending
        })
    }
}

#[cortex_m_rt::exception]
fn SysTick() {
    let due = with_state(|State { now, alarm }| {
        *now += TICK;
        alarm.take_if(|(deadline, _)| deadline <= now)
    });
    if let Some((_, waker)) = due {
        waker.wake();
    }
}
