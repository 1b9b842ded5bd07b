;; -*- lexical-binding: t -*-
(require 'cl-lib)
(require 'bytecomp)

(let ((total 0))
  (dotimes (round 150)
    (let ((compiled (byte-compile
                     `(lambda (items)
                        (cl-loop for item in items
                                 for count from ,round
                                 collect (pcase item
                                           (`(,a ,b . ,rest) (list b a count rest))
                                           ((pred stringp) (cl-remove-if-not #'cl-evenp item))
                                           (_ (format "%S" item))))))))
      (cl-incf total (length (prin1-to-string (funcall compiled '((1 2 3) "text" 4)))))))
  (print total))
