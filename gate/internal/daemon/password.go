package daemon

// forgetPasswords clears the password caches of an account's sudo doors.
func (d *daemon) forgetPasswords(uid int) {}
